"""Predictions in; metrics, intervals, paired tests and chosen layers out."""
