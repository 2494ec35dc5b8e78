"""metrics.json: few numbers, since each is a column of `dvc exp show`."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from pipeline.store.scores import Tables, overall
from pipeline.store.study_results import StudyResults


def headline_metrics(study: StudyResults, tables: Tables) -> dict[str, dict[str, dict[str, float]]]:
    """For each corpus and model, the mean over tasks of the score at the best layer."""
    metrics: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    added = study.added_probes()
    keys = ["corpus", "model", "unit", "probe", "metric"]
    best = pd.concat([tables[name] for name in ("best_layers", "chosen_scores", "span_scores")])
    for (corpus, model, unit, probe, metric), part in best.groupby(keys, sort=False):
        value = part.loc[part["pooling"] == part["pooling"].iloc[0], "value"].mean()
        name = f"{added[probe].kind}_{metric}" if probe in added else metric
        if unit != "sentence" and probe != "structural":
            name = f"{unit}_{name}"
        if pd.notna(value):
            metrics[corpus][model][name] = round(float(value), 4)
    for (corpus, model, name), value in _mlp_gains(tables["comparisons"]):
        metrics[corpus][model][name] = round(value, 4)
    for model, part in tables["finetune_quoted"].groupby("model", sort=False):
        metrics["finetune"][model] = part.groupby("metric")["value"].mean().round(4).to_dict()
    for metric, part in (
        ("accuracy", tables["suites"].query("criterion == 'all'")),
        ("accuracy", tables["pairs"].query("level == 'all'")),
        ("perplexity", tables["perplexity"].rename(columns={"perplexity": "value"})),
        ("r2_gain", tables["reading_times"].query("metric == 'r2_gain'")),
    ):
        for run, values in part.groupby("run", sort=False)["value"]:
            metrics["surprisal"][run][metric] = round(float(values.mean()), 4)
    return metrics


def _mlp_gains(tests: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], float]]:
    """The mean over tasks of the gain over layers, and of its bounds.

    Tasks share sentences. The mean of the bounds holds however their errors go together.
    """
    gains = overall(tests[tests["comparison"] == "mlp"]).dropna(subset="difference")
    for (corpus, model, unit, metric), part in gains.groupby(
        ["corpus", "model_a", "unit", "metric"], sort=False
    ):
        part = part[part["pooling_a"] == part["pooling_a"].iloc[0]]
        name = "mlp_gain" if metric == "accuracy" else f"mlp_{metric}_gain"
        name = name if unit == "sentence" else f"{unit}_{name}"
        for column, suffix in (("difference", ""), ("ci_low", "_low"), ("ci_high", "_high")):
            yield (corpus, model, name + suffix), float(part[column].mean())
