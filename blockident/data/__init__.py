"""Measured logs in, signal tables out."""
