"""Surprisal: how well a model predicts words, on suites, minimal pairs and reading times."""
