"""Predictors that use no language model, and control tasks. `cues` is the place to start."""
