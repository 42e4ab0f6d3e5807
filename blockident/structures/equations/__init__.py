"""The language of `Equations`.

`parsing` checks a text, and makes a `system` of `expressions` from it. `formulas` lays those out as
the functions that kernels call. No text is ever run as Python.
"""
