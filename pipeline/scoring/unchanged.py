"""Intervals for differences that were the same in every bootstrap draw."""

import pandas as pd

from pipeline.scoring.bootstrap import wilson

_BOUNDED = ("accuracy", "auroc", "macro_f1", "span_f1", "semeval_macro_f1", "tacred_micro_f1")


def with_widths(table: pd.DataFrame, count: str, *differences: str) -> pd.DataFrame:
    """Replace the intervals of no width, since answers that agree so far may yet differ.

    A score between 0 and 1 gets Wilson's bound for no disagreement among so many items. Any other
    score has no such bound, and gets no interval.

    Args:
        table: With `metric`, and `<name>_low` and `<name>_high` for each difference.
        count: The column that holds the number of items.
        differences: The names of the columns of differences.
    """
    if table.empty:
        return table
    bounds = {items: 1 - wilson(items, items).ci_low for items in table[count].unique().tolist()}
    margins = table[count].map(bounds).where(table["metric"].isin(_BOUNDED))
    table = table.copy()
    for name in differences:
        low, high = f"{name}_low", f"{name}_high"
        is_point = table[high] - table[low] < 1e-12
        table[low] = table[low].mask(is_point, (table[name] - margins).clip(lower=-1))
        table[high] = table[high].mask(is_point, (table[name] + margins).clip(upper=1))
    return table
