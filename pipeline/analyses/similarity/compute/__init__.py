"""The measures, and their computation between many layers.

`layer.py` says what a measure is and what it is given. Each built-in measure has its own file.
`grid.py` takes many measures between many layers, either pair by pair (`tiles.py`) or all at once
(`strips.py`). `dumps.py` and `table.py` do that for a study.
"""
