"""Probes of two classes as monitors: what they catch at a low rate of false positives."""
