"""The site as a column of the tables. While they are made, it is part of `pooling`."""

import pandas as pd

from pipeline.store.scores import Tables
from pipeline.vectors.stored import RESIDUAL, View

_SIDES = ("", "_a", "_b")


def with_sites(tables: Tables) -> Tables:
    """A study of the residual stream alone has no such column."""
    parted = {name: _parted(table) for name, table in tables.items()}
    columns = [f"site{side}" for side in _SIDES]
    if all((table.filter(columns) == RESIDUAL).all(axis=None) for table in parted.values()):
        return {
            name: table.drop(columns=columns, errors="ignore") for name, table in tables.items()
        }
    return parted


def _parted(table: pd.DataFrame) -> pd.DataFrame:
    if "site_a" in table:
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
