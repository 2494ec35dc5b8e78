"""The rows that a figure and a table of the same name share."""

import pandas as pd

from pipeline.analyses.probing.presentation.series import quoted_curves, with_chosen
from pipeline.report.paper.choice import Choice
from pipeline.report.wording import listed, metric_name, probe_name
from pipeline.vectors.stored import RESIDUAL

PROBED = "a corpus with a task"
ERASED = "an entry under `interventions` that erases"


def score_rows(choice: Choice) -> pd.DataFrame:
    """By layer, with `chosen`; in the entry's metric, or else the one that findings quote."""
    scores = choice.tables["probes"].query("condition == 'task'")
    if len(scores) and choice.settings.metric:
        scores = with_chosen(choice.in_metric(scores), choice.tables)
    elif len(scores):
        scores = quoted_curves(choice.tables)
    return choice.rows(scores.dropna(subset="value"), PROBED)


def gain_rows(choice: Choice) -> pd.DataFrame:
    """The MLP's gains by layer."""
    choice.no_metric()
    return choice.rows(as_side_a(choice, "mlp", "layer"), "`probe.mlp: true`, and several layers")


def as_side_a(choice: Choice, comparison: str, scope: str) -> pd.DataFrame:
    """Those paired tests, with side a's columns under their usual names."""
    tests = choice.tables["comparisons"]
    tests = tests[(tests["comparison"] == comparison) & (tests["scope"] == scope)]
    names = {f"{name}_a": name for name in ("model", "site", "pooling", "layer")}
    return tests.rename(columns=names)


def erasure_rows(choice: Choice) -> pd.DataFrame:
    """Each erasure's effect, with the verdicts on it."""
    choice.no_metric()
    effects, usage = choice.tables["interventions"], choice.tables["usage"]
    keys = ["intervention", "layer"]
    effects = effects[effects["action"] == "erase"].merge(
        usage[[*keys, "decodable", "used"]], on=keys
    )
    return choice.rows(effects, ERASED, {"runs": "intervention"})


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
