"""Figures and tables for a paper, made at the size at which they are printed."""
