"""The automatic choice of a model: a portfolio of candidates, and blocked cross-validation."""
