"""Directions, and what a model does under them."""
