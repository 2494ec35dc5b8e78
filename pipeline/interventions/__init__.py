"""Erasing a concept or steering by it, and what that does to probes and to behaviour."""
