"""What a block is, and the built-in blocks, one family to a file."""
