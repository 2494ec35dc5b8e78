"""The rows that a figure and a table of the same name share."""

import pandas as pd

from pipeline.report.paper.choice import Choice
from pipeline.report.wording import listed, metric_name, probe_name
from pipeline.vectors.stored import RESIDUAL


def described(choice: Choice, rows: pd.DataFrame) -> str:
    """What all the rows share, and no label says: such as `, for bert, on main`."""
    words = ""
    if model := _shared(rows, "model"):
        words += f", for {choice.label(model)}"
    if "corpus" in rows:
        words += f", on {listed(map(choice.label, rows['corpus'].unique()))}"
    site, pooling, probe = (_shared(rows, name) for name in ("site", "pooling", "probe"))
    if site not in ("", RESIDUAL):
        words += f", at the {choice.label(site)} output"
    # Vectors from elsewhere have no pooling of ours.
    if pooling not in ("", "given"):
        words += f", pooled by {choice.label(pooling)}"
    if probe not in ("", "linear"):
        words += f", by the {choice.label(probe_name(probe))}"
    return words


def _shared(rows: pd.DataFrame, column: str) -> str:
    return str(rows[column].iloc[0]) if column in rows and rows[column].nunique() == 1 else ""


def metrics_named(rows: pd.DataFrame) -> str:
    return " or ".join(dict.fromkeys(map(metric_name, rows["metric"])))
