"""Figures and tables at the size at which they are printed."""
