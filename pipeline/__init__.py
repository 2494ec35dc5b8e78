"""Layerscope. Only `pipeline.api` is public; every other module is private."""
