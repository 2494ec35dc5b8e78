"""Scores in; text, figures and a page out. It computes no statistic."""
