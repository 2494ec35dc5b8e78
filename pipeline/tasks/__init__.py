"""Sentences and trees in, labelled probing tasks out."""
