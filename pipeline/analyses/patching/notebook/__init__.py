"""The calls of the public API."""
