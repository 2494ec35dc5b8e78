"""Kept probes, tested as they are on other corpora."""
