"""From a table of prompts to the effect of each patch on each pair."""
