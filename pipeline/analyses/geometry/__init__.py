"""Geometry: how many dimensions each layer's vectors use, and how much they point one way."""
