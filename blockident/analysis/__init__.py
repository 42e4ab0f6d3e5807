"""Functions of data and results that return numbers."""
