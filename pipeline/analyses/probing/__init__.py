"""Probing: what a small classifier can read from each layer."""
