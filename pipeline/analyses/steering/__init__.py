"""Steering: a direction is added or ablated while a model answers, and the answers are graded."""
