"""Predictors that use no model, and control tasks."""
