"""Grouping the rows of the probes' tables by the vectors that were probed, and naming those.

A view of a model is a site with a pooling. Most findings, figures and tables are about one view of
one model on one corpus.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.study import example_noun
from pipeline.report.wording import view_name
from pipeline.store.study_results import StudyResults


class ModelView(NamedTuple):
    """One model's vectors of one corpus. The fields are named as the tables' columns are."""

    corpus: str
    unit: str
    model: str
    site: str
    pooling: str

    @property
    def title(self) -> str:
        """Its name for a reader, such as "bert (mean) on main"."""
        return f"{series_name(self.model, self.site, self.pooling)} on {self.corpus}"

    @property
    def file_prefix(self) -> str:
        """What the names of its figures and tables begin with."""
        view = view_name(self.site, self.pooling).replace(" ", "_")
        return f"{self.corpus}_{self.unit}_{self.model}_{view}"

    def heading(self, study: StudyResults) -> str:
        """Says also what its examples are, as in "bert (mean) on main: sentences"."""
        return f"{self.title}: {example_noun(study, self.corpus, self.unit)}s"

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        """Picks its rows from a table that has `VIEW_COLUMNS`."""
        return rows_where(table, **self._asdict())


VIEW_COLUMNS = list(ModelView._fields)
# Where comparisons.csv names the view of side a, which is the added probe or the later model.
SIDE_A_COLUMNS = ["corpus", "unit", "model_a", "site_a", "pooling_a"]


def rows_where(table: pd.DataFrame, **values: str) -> pd.DataFrame:
    """Picks the rows that have each of these values in the column of that name."""
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def group_by_view(
    rows: pd.DataFrame, columns: list[str] = VIEW_COLUMNS
) -> Iterator[tuple[ModelView, pd.DataFrame]]:
    """Gives each view with its rows, in the order in which the views first appear."""
    for key, view_rows in rows.groupby(columns, sort=False):
        yield ModelView(*key), view_rows


def has_same_view(tests: pd.DataFrame) -> pd.Series:
    """Marks the rows of comparisons.csv whose two sides have the same site and pooling."""
    return (tests["site_a"] == tests["site_b"]) & (tests["pooling_a"] == tests["pooling_b"])


def is_first_view(rows: pd.DataFrame) -> pd.Series:
    """Marks the rows of each model's first site and pooling, which a reader is shown first."""
    columns = ["site", "pooling"]
    first_views = rows.groupby(["corpus", "unit", "model"])[columns].transform("first")
    return (rows[columns] == first_views).all(axis="columns")


def series_name(model: str, site: str, pooling: str) -> str:
    """Names a model with its view, as in "bert (mean)" or "bert (mean of the MLP output)"."""
    return f"{model} ({view_name(site, pooling)})"


def series_names(rows: pd.DataFrame) -> list[str]:
    """Gives the `series_name` of each row."""
    keys = zip(rows["model"], rows["site"], rows["pooling"], strict=True)
    return [series_name(model, site, pooling) for model, site, pooling in keys]
