"""The site as a column of the tables. While they are made, it is part of `pooling`."""

import pandas as pd

from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.scores import Tables
from pipeline.vectors.stored import View

_SIDES = ("", "_a", "_b")


def with_sites(tables: Tables) -> Tables:
    return {name: _parted(table) for name, table in tables.items()}


def all_sites_in_words(tables: Tables) -> Tables:
    return {name: sites_in_words(table) for name, table in tables.items()}


def _parted(table: pd.DataFrame) -> pd.DataFrame:
    if "site_a" in table or "site" in table:
        return table
    table = table.copy()
    for side in _SIDES:
        if (column := f"pooling{side}") in table:
            views = [*map(View.named, table[column])]
            table[column] = [view.pooling for view in views]
            table.insert(table.columns.get_loc(column), f"site{side}", [v.site for v in views])
    return table


def sites_in_words(table: pd.DataFrame) -> pd.DataFrame:
    """With each `pooling` naming its site too, as a reader is shown them."""
    for side in _SIDES:
        if (site := f"site{side}") in table and (pooling := f"pooling{side}") in table:
            pairs = zip(table[pooling], table[site], strict=True)
            words = [own if at == RESIDUAL else f"{own} of the {at} output" for own, at in pairs]
            table = table.assign(**{pooling: words}).drop(columns=site)
    return table
