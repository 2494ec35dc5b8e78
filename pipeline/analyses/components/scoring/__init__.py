"""Stored results to tables of scores, intervals and tests."""
