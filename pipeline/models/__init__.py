"""Loading, tokenizing and running language models."""
