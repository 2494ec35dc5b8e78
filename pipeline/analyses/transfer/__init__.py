"""Transfer: whether a probe still works on another corpus."""
