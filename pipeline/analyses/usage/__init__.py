"""Usage: whether a model relies on what a probe finds, by erasure and steering."""
