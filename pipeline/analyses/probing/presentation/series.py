"""Which of the probes' scores are quoted, and which layers they come from.

A task is judged by one metric, and findings quote its score in that metric at the chosen layer.
Where a task is tested by folds, each fold chooses a layer, so a score can come from several.
"""

from typing import Any

import pandas as pd

from pipeline.errors import layer_ranges
from pipeline.store.scores import Tables

# The columns that tell one task from another.
PLACE = ["corpus", "unit", "task"]


def probe_keys(rows: pd.DataFrame) -> list[str]:
    """Names those of a table's columns that tell one probe from another."""
    return [key for key in (*PLACE, "model", "site", "pooling", "probe") if key in rows]


def first_probes(rows: pd.DataFrame) -> pd.DataFrame:
    """Keeps the rows of the linear or structural probe, and drops those of any added probe."""
    first_probe = rows.groupby([*PLACE, "model"])["probe"].transform("first")
    return rows[rows["probe"] == first_probe]


def quoted_layers(tables: Tables) -> pd.DataFrame:
    """Gives the rows of best_layers.csv, each in the metric that its task is judged by."""
    best = tables["best_layers"]
    keys = probe_keys(best)
    already_in_metric = best[best["metric"] == best["chosen_by"]]
    quoted = pd.concat([already_in_metric, tables["chosen_scores"]])
    quoted = quoted.astype(best.dtypes.to_dict())
    # The merge restores the order of best_layers.csv.
    return best[keys].merge(quoted, on=keys)[best.columns]


def quoted_curves(tables: Tables) -> pd.DataFrame:
    """Gives each probe's scores by layer in the quoted metric, with `chosen` and `chance`."""
    best = quoted_layers(tables)
    keys = [*probe_keys(best), "metric"]
    scores = tables["probes"].query("condition == 'task'")
    scores = scores.merge(best[[*keys, "chance"]], on=keys)
    return with_chosen(scores, tables)


def scored_layers(row: Any) -> list[int]:
    """Lists the layers behind a quoted score: its `layer`, or all that its `fold_layers` name."""
    layers = row.fold_layers or str(row.layer)
    return sorted({int(layer) for layer in layers.split(",")})


def layers_in(ranges: str) -> list[int]:
    """Lists the layers of a text that `layer_ranges` wrote, such as "3, 7 to 9"."""
    layers: list[int] = []
    for part in filter(None, ranges.split(", ")):
        first, _, last = part.partition(" to ")
        layers += range(int(first), int(last or first) + 1)
    return layers


def chosen_layers(row: Any) -> str:
    """Writes a row's `scored_layers` for a table, as in "3, 7 to 9"."""
    return layer_ranges(scored_layers(row))


def layer_phrase(row: Any) -> str:
    """Says in a sentence where a score is from. It names one layer only if there is just one."""
    layers = scored_layers(row)
    if len(layers) == 1:
        return f"layer {layers[0]}"
    return f"the layers that the folds chose ({chosen_layers(row)})"


def with_chosen_layers(rows: pd.DataFrame) -> pd.DataFrame:
    """Makes `layer` a text that names every layer that the row's score is from."""
    return rows.assign(layer=[chosen_layers(row) for row in rows.itertuples()])


def with_chosen(scores: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Adds `chosen` to rows of probes.csv, which is true at each layer that any fold chose."""
    best = tables["best_layers"]
    keys = [*probe_keys(best), "layer"]
    best = best.assign(layer=[scored_layers(row) for row in best.itertuples()]).explode("layer")
    chosen = pd.MultiIndex.from_frame(best[keys].astype({"layer": int}))
    is_chosen = pd.MultiIndex.from_frame(scores[keys]).isin(chosen)
    return scores.assign(chosen=is_chosen & (scores["condition"] == "task"))


def several_layers_note(tables: Tables) -> str:
    """Gives a sentence to append to a caption on chosen layers, if any folds chose differently."""
    if all(len(scored_layers(row)) == 1 for row in tables["best_layers"].itertuples()):
        return ""
    return (
        " Where several layers are marked, the folds chose different ones. The task's overall "
        "score then takes each fold at its own layer."
    )
