"""Reasons to doubt a number, which any analysis may give. They become the rows of warnings.csv."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from pipeline.stats.inference.auroc import rare_class_units
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import Curve
from pipeline.stats.splitting.folds import MIN_GROUPS


class Doubt(NamedTuple):
    """A row of warnings.csv. It has None for a corpus, model or task that it is not specific to."""

    kind: str
    """A few fixed words, such as "few test rows", by which warnings can be filtered."""
    corpus: str | None
    model: str | None
    task: str | None
    message: str


def few_groups(bootstrap: Bootstrap) -> str | None:
    """Word a warning if the test rows form groups, but too few for the bootstrap to resample."""
    if bootstrap.groups == bootstrap.units:
        return None
    return (
        f"The test rows come from only {bootstrap.groups} documents or other groups, and "
        f"resampling them takes {MIN_GROUPS}. Intervals and tests hold for these alone, and are "
        "too narrow for new ones."
    )


def few_positives(curve: Curve) -> str | None:
    """Word a warning if the curve is of an AUROC that rests on very few sentences or groups."""
    class_units = curve.best.class_units
    if class_units is None:
        return None
    count = rare_class_units(class_units)
    if count >= MIN_GROUPS:
        return None
    return (
        f"Only about {count} test sentences or groups hold a rarer class, so the AUROC rests on "
        "very few."
    )


def warnings_table(doubts: Iterable[Doubt]) -> pd.DataFrame:
    """Put doubts in a table, each once."""
    return pd.DataFrame(list(doubts), columns=Doubt._fields).drop_duplicates()
