"""The on-disk formats, each with a version."""
