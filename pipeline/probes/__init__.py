"""Vectors and labels in; fitted probes and their predictions out."""
