"""Activation patching between clean and corrupt prompts, and interchange along a direction."""
