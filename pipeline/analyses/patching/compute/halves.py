"""Divides the pairs into a half that chooses or learns, and a half that is held out."""

from collections.abc import Sequence

import pandas as pd

from pipeline.analyses.patching.compute.pairs import PromptPair
from pipeline.stats.splitting.folds import MIN_GROUPS
from pipeline.stats.splitting.grouping import group_rows
from pipeline.stats.splitting.splits import split_groups

_HALVES = {"first": 0.5, "held_out": 0.5}


def divide_pairs(pairs: Sequence[PromptPair], seed: int) -> pd.DataFrame:
    """Give each pair its `item`, its `group` and whether it is `held_out`.

    A row shares its item with one that repeats it or has its prompts swapped. A group is a
    document, and stays in one half if there are enough. With too few items, none is held out.
    """
    keys = [pair.key for pair in pairs]
    items = group_rows(keys, [None] * len(pairs)).names
    groups = group_rows(keys, [pair.document for pair in pairs]).names
    units = groups if len(set(groups)) >= MIN_GROUPS else items
    held_out = [False] * len(pairs)
    if len(set(units)) >= MIN_GROUPS:
        halves = split_groups(units, [""] * len(pairs), seed, _HALVES)
        held_out = [half == "held_out" for half in halves]
    table = pd.DataFrame({"item": items, "group": groups, "held_out": held_out})
    for name in ("item", "group"):
        table[name] = pd.factorize(table[name], sort=True)[0]
    return table
