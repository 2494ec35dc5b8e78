"""Answers to labels, and to a corpus. Nothing here runs a model."""
