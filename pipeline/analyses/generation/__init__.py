"""Generation: a model answers prompts, and its graded answers become a corpus."""
