"""Metrics under a bootstrap, with their intervals and paired tests.

Start at `bootstrap.py`. A metric is computed once for each of its draws, and so comes as an array
of shape (draws + 1, ...), whose row 0 is the estimate from the whole test set. `intervals.py` turns
such arrays into intervals, and `significance.py` compares them.
"""
