"""Speed and memory, measured. `make benchmark` runs every part."""
