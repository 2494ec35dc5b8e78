"""From a dump of heads or neurons to the test answers of their probes."""
