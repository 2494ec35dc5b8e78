"""One module a stage: read, call, write."""
