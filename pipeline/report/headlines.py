"""metrics.json: few numbers, since each is a column of `dvc exp show`."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pipeline.report.tuning import headline_rows


def headline_metrics(tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """For each corpus and model, the mean over tasks of the score at the best layer."""
    metrics: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    keys = ["corpus", "model", "unit", "probe", "metric"]
    for (corpus, model, unit, probe, metric), part in tables["best_layers"].groupby(
        keys, sort=False
    ):
        value = part.loc[part["pooling"] == part["pooling"].iloc[0], "value"].mean()
        prefix = "word_" * (unit == "word" and probe != "structural") + "mlp_" * probe.startswith(
            "mlp"
        )
        if pd.notna(value):
            metrics[corpus][model][prefix + metric] = round(float(value), 4)
    for model, part in headline_rows(tables["finetune"]).groupby("model", sort=False):
        metrics["finetune"][model] = part.groupby("metric")["value"].mean().round(4).to_dict()
    for metric, part in (
        ("accuracy", tables["suites"].query("criterion == 'all'")),
        ("perplexity", tables["perplexity"].rename(columns={"perplexity": "value"})),
        ("r2_gain", tables["reading_times"].query("metric == 'r2_gain'")),
    ):
        for run, values in part.groupby("run", sort=False)["value"]:
            metrics["surprisal"][run][metric] = round(float(values.mean()), 4)
    return metrics
