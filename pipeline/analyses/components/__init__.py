"""Probes of single attention heads, and sparse probes of a few neurons."""
