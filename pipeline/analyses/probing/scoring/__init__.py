"""Turns the probes' stored predictions into tables of scores, intervals and tests.

`tables.py` walks over the tasks that `probed.py` reads. Each other file makes one kind of row.
"""
