"""The table of points that the report draws: examples on their first two principal components.

The stage `probe` stores it beside its predictions. It has a row for each task, layer and example.
"""

POINTS = "points"
MAX_POINTS = 300
"""The most examples of a task that are drawn."""
POINT_COLUMNS = "task layer example label first second first_share second_share".split()
