"""Phrases from which the captions of a paper's figures and tables are made."""

import pandas as pd

from pipeline.models.site_kinds import RESIDUAL
from pipeline.report.paper.selection import Selection
from pipeline.report.wording import join_with_and, metric_name, probe_name, site_name


def describe_scope(selection: Selection, rows: pd.DataFrame) -> str:
    """Says what all the rows share, as in ", for bert, on ewt". No legend or heading says that."""
    model = _shared_value(rows, "model")
    site = _shared_value(rows, "site")
    pooling = _shared_value(rows, "pooling")
    probe = _shared_value(rows, "probe")
    words = ""
    if model:
        words += f", for {selection.label(model)}"
    if "corpus" in rows:
        corpora = [selection.label(corpus) for corpus in rows["corpus"].unique()]
        # "main" is what `init` calls a study's one corpus, and tells a paper's reader nothing.
        if corpora != ["main"] or len({name for name, _ in selection.study.sources}) > 1:
            words += f", on {join_with_and(corpora)}"
    if site not in ("", RESIDUAL):
        label = selection.label(site)
        words += f", at the {site_name(site) if label == site else label}"
    # Vectors that were computed elsewhere have the pooling "given".
    if pooling not in ("", "given"):
        words += f", pooled by {selection.label(pooling)}"
    if probe not in ("", "linear"):
        words += f", by the {selection.label(probe_name(probe))}"
    return words


def _shared_value(rows: pd.DataFrame, column: str) -> str:
    """Gives the one value that the rows have in a column, or else an empty text."""
    if column in rows and rows[column].nunique() == 1:
        return str(rows[column].iloc[0])
    return ""


def name_metrics(rows: pd.DataFrame) -> str:
    """Names the rows' metrics, as in "accuracy or R²"."""
    names = [metric_name(metric) for metric in rows["metric"]]
    return " or ".join(dict.fromkeys(names))
