"""From tokens to pooled vectors on disk, and the one interface through which they are read."""
