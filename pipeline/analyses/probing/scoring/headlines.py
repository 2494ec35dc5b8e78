"""metrics.json: few numbers, since each is a column of `dvc exp show`."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.stored import overall
from pipeline.analyses.probing.study import added_probes
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def headline_metrics(study: StudyResults, tables: Tables) -> dict[str, dict[str, dict[str, float]]]:
    """For each corpus and model, the mean over tasks of the score at the best layer."""
    metrics: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    added = added_probes(study)
    keys = ["corpus", "model", "unit", "probe", "metric"]
    best = pd.concat([tables[name] for name in ("best_layers", "chosen_scores", "span_scores")])
    for (corpus, model, unit, probe, metric), part in best.groupby(keys, sort=False):
        value = part.loc[
            (part["site"] == part["site"].iloc[0]) & (part["pooling"] == part["pooling"].iloc[0]),
            "value",
        ].mean()
        name = f"{added[probe].kind}_{metric}" if probe in added else metric
        if unit != "sentence" and probe != "structural":
            name = f"{unit}_{name}"
        if pd.notna(value):
            metrics[corpus][model][name] = round(float(value), 4)
    for (corpus, model, name), value in _mlp_gains(tables["comparisons"]):
        metrics[corpus][model][name] = round(value, 4)
    return metrics


def _mlp_gains(tests: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], float]]:
    """The mean over tasks of the gain over layers, and of its bounds.

    Tasks share sentences. The mean of the bounds holds however their errors go together.
    """
    gains = overall(tests[tests["comparison"] == "mlp"]).dropna(subset="difference")
    for (corpus, model, unit, metric), part in gains.groupby(
        ["corpus", "model_a", "unit", "metric"], sort=False
    ):
        part = part[
            (part["site_a"] == part["site_a"].iloc[0])
            & (part["pooling_a"] == part["pooling_a"].iloc[0])
        ]
        name = "mlp_gain" if metric == "accuracy" else f"mlp_{metric}_gain"
        name = name if unit == "sentence" else f"{unit}_{name}"
        for column, suffix in (("difference", ""), ("ci_low", "_low"), ("ci_high", "_high")):
            yield (corpus, model, name + suffix), float(part[column].mean())
