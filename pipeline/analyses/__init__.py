"""The questions that a study can ask. Each is one folder, and `registry.py` lists them."""
