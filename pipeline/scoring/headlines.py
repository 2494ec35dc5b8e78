"""metrics.json: few numbers, since each is a column of `dvc exp show`."""

from collections import defaultdict

import pandas as pd

from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables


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
