"""Diagrams of blocks and wires, their checks and their files."""
