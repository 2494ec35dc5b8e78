"""Divides examples into train, dev and test, or into folds, so that nothing leaks between them."""
