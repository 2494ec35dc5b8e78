"""Turns the sentences of a corpus into probing tasks, which are labelled examples in three splits.

Start at `task.py` for what a task is. `sentence_tasks.py` and `word_tasks.py` build a corpus's
tasks, and `rows.py` writes them to disk.
"""
