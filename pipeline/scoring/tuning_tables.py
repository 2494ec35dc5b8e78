"""A tuned model's scores, beside their baselines."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import pandas as pd

from pipeline.evaluation.stored import Predictions
from pipeline.finetune.stored import TuningManifest, target_prefix
from pipeline.scoring.bootstrap import Bootstrap, estimate
from pipeline.scoring.curves import score_task
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables
from pipeline.store.results import Results

# The first of these that a target has is the score that its field would quote.
_QUOTED = ("semeval_macro_f1", "tacred_micro_f1", "accuracy", "r2")


class TunedScore(NamedTuple):
    model: str
    target: str
    unit: str
    condition: str
    metric: str
    value: float
    ci_low: float
    ci_high: float
    seed_sd: float
    over_length: float = nan
    over_length_low: float = nan
    over_length_high: float = nan


def tuning_tables(study: StudyResults, draws: int) -> Tables:
    rows = [row for name, found in study.finetune.items() for row in _scores(name, found, draws)]
    table = pd.DataFrame(rows, columns=TunedScore._fields)
    tuned = table[table["condition"] == "task"]
    rank = tuned["metric"].map({metric: at for at, metric in enumerate(_QUOTED)}).dropna()
    quoted = tuned.loc[rank.sort_values(kind="stable").index].drop_duplicates(["model", "target"])
    return {"finetune": table, "finetune_quoted": quoted.sort_index()}


def _scores(model: str, results: Results[TuningManifest], draws: int) -> Iterator[TunedScore]:
    for at, target in enumerate(results.manifest.targets):
        tables = Predictions.read(results, target_prefix(at))
        bootstrap = Bootstrap(tables.examples["sentence"].to_numpy(), draws)
        kind = "classification" if target.classes else "regression"
        curves = score_task(kind, tables, bootstrap, f1=True)
        for key, curve in curves.items():
            place = (model, target.name, target.unit, key.condition, key.metric)
            score = (*estimate(curve.draws[:, 0]), curve.seed_spread[0])
            if key.condition == "task":
                margin = curve.draws - curves[key._replace(condition="length")].draws
                yield TunedScore(*place, *score, *estimate(margin[:, 0]))
            else:
                yield TunedScore(*place, *score)
