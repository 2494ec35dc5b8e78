"""Turns tables of scores into a page, figures and files. It computes no statistic."""
