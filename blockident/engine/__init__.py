"""From a checked diagram to a result: memory, compiled kernels and the loop that calls them."""
