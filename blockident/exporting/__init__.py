"""A diagram as a C project, or as a functional mock-up unit (FMU)."""
