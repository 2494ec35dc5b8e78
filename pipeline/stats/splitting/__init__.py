"""Dividing examples into train, dev and test, or into folds, without a leak."""
