"""Splits, baselines, metrics and tests: arrays in, arrays out."""
