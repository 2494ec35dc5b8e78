"""The readers of corpus files, one module for each format."""
