"""Corpus files in, sentences out."""
