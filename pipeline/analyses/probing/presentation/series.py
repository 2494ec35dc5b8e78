"""Which rows of the probes' tables a reader is shown first."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from pipeline.errors import layer_ranges
from pipeline.store.scores import Tables

PLACE = ["corpus", "unit", "task"]


def probe_keys(rows: pd.DataFrame) -> list[str]:
    """Those of the columns that tell one probe from another."""
    return [key for key in (*PLACE, "model", "site", "pooling", "probe") if key in rows]


def series_names(rows: pd.DataFrame) -> pd.Series:
    return rows["model"].astype(str) + " (" + rows["pooling"].astype(str) + ")"


def is_first_pooling(rows: pd.DataFrame) -> pd.Series:
    """Each model's, with its first site."""
    views = rows.filter(["site", "pooling"])
    firsts = views.groupby([rows[key] for key in ("corpus", "unit", "model")]).transform("first")
    return (views == firsts).all(axis=1)


def quoted_layers(tables: Tables) -> pd.DataFrame:
    """The rows of best_layers.csv, each in the metric that its task is judged by."""
    best, keys = tables["best_layers"], probe_keys(tables["best_layers"])
    quoted = pd.concat([best[best["metric"] == best["chosen_by"]], tables["chosen_scores"]])
    return best[keys].merge(quoted.astype(best.dtypes.to_dict()), on=keys)[best.columns]


def scored_layers(best: Any) -> list[int]:
    """Of a row with `layer` and `fold_layers`: its layer, or all that its folds chose."""
    return sorted({*map(int, (best.fold_layers or str(best.layer)).split(","))})


def chosen_layers(best: Any) -> str:
    """`scored_layers`, such as "3, 7 to 9"."""
    return layer_ranges(scored_layers(best))


def with_chosen_layers(rows: pd.DataFrame) -> pd.DataFrame:
    """For a reader: `layer` names every layer that its score is from."""
    return rows.assign(layer=[*map(chosen_layers, rows.itertuples())])


def in_order(classes: Iterable[str]) -> list[str]:
    """Class 10 comes after class 9."""
    return sorted(set(classes), key=lambda name: (len(name) if name.isdecimal() else 0, name))


def with_chosen(scores: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Rows of probes.csv, with whether their layer was chosen, by any fold."""
    best = tables["best_layers"]
    keys = [*probe_keys(best), "layer"]
    best = best.assign(layer=[*map(scored_layers, best.itertuples())]).explode("layer")
    chosen = pd.MultiIndex.from_frame(best[keys].astype({"layer": int}))
    is_chosen = pd.MultiIndex.from_frame(scores[keys]).isin(chosen)
    return scores.assign(chosen=is_chosen & (scores["condition"] == "task"))


def several_rings(tables: Tables) -> str:
    """A sentence for a chart that marks the chosen layers, if any folds chose differently."""
    if all(len(scored_layers(row)) == 1 for row in tables["best_layers"].itertuples()):
        return ""
    return (
        " Where several are marked, the folds chose different layers. The quoted score then takes "
        "each fold at its own layer, and is not that of any one mark."
    )


def first_probes(rows: pd.DataFrame) -> pd.DataFrame:
    """Those of the linear or structural probe, and of none that stands beside it."""
    return rows[rows["probe"] == rows.groupby([*PLACE, "model"])["probe"].transform("first")]


def quoted_curves(tables: Tables) -> pd.DataFrame:
    """Each probe's scores by layer, in the quoted metric, with `chosen` and `chance`."""
    best = quoted_layers(tables)
    keys = [*probe_keys(best), "metric"]
    scores = tables["probes"].query("condition == 'task'").merge(best[[*keys, "chance"]], on=keys)
    return with_chosen(scores, tables)
