"""Similarity: how alike two layers are, within a model or between models."""
