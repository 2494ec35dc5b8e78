"""Layerscope beside the usual ways to do the same work. Run with `make bench`."""
