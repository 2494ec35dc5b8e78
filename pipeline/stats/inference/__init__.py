"""Metrics under a bootstrap, with their intervals and paired tests."""
