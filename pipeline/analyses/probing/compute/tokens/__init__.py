"""Probes that read each token of a text, and are trained a few texts at a time."""
