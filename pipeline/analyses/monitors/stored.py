"""The names that the scoring of monitors and the report must agree on."""

# These columns say whose probe was tested on which corpus, in each of the three tables.
KEYS = ["model", "unit", "task", "site", "pooling", "probe", "trained_on", "tested_on"]
# What became of a text whose transcript is shown.
HIT = "hit"
MISS = "miss"
FALSE_ALARM = "false alarm"
# An ordinary text is no test row. It is shown because it helped to set the threshold.
ORDINARY_TEXT = "ordinary text"
