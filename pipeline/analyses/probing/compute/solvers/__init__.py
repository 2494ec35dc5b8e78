"""The optimisers. Each fits many independent probes at once."""
