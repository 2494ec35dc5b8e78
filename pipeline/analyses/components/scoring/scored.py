"""One task's probes of heads or neurons, beside the baselines and the probe of a whole layer."""

from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.components.stored import ComponentTask
from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.stats.conventions import is_baseline
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_p
from pipeline.stats.inference.curves import Curve, score_task
from pipeline.stats.inference.significance import Scores, Test, against_baselines, paired_tests
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults


class Standing(NamedTuple):
    """A probe's test score, and how it stands against all that it is compared with."""

    metric: str
    value: float
    ci_low: float
    ci_high: float
    chance: float
    chance_p: float
    baseline: str | None
    """The strongest, if any ran."""
    baseline_value: float
    margin: float
    margin_low: float
    margin_high: float
    margin_p: float
    whole_layer: float
    """The linear probe's score on all of the site, at its chosen layer."""
    over_layer: float
    """`value` less `whole_layer`."""
    over_layer_low: float
    over_layer_high: float
    examples: int


class ScoredTask:
    """Scores the answers to one task. All share one bootstrap, and so are paired."""

    def __init__(self, study: StudyResults, corpus: str, task: ComponentTask, draws: int) -> None:
        place = Place(model=task.model, corpus=corpus, unit=task.unit)
        results = study[PROBE_RESULTS][place]
        key = (task.task, task.site, task.pooling)
        (probed,) = (t for t in results.manifest.tasks if (t.name, t.site, t.pooling) == key)
        tables = Predictions.read(results, probed.file)
        self.bootstrap = Bootstrap.of([tables.examples], draws)
        self.probed = Probed(place, probed, results.manifest, tables, self.bootstrap)
        self.metric = self.probed.metric
        self.chance = self.probed.chance(self.metric)

    def curve(self, predictions: Predictions) -> Curve:
        """Score each run, in the metric that the task is judged by."""
        curves = score_task(self.probed.task.kind, predictions, self.bootstrap, [self.metric])
        return next(curve for key, curve in curves.items() if key.metric == self.metric)

    def standing(self, score: Scores) -> Standing:
        """Test a single score against chance, the baselines and the whole layer."""
        estimate = score.estimate()
        above_chance_p: float = 1
        if estimate.value > self.chance:
            above_chance_p = chance_p(estimate, self.chance, score.class_units)
        baselines = {}
        for key, curve in self.probed.curves.items():
            if key.metric == self.metric and is_baseline(key.condition):
                baselines[key.condition] = curve.best
        name, value, margin = None, nan, Test(nan, nan, nan, 1)
        if baselines:
            name, margin = against_baselines(score, baselines, self.bootstrap)
            value = baselines[name].draws[0, 0]
        whole = self.probed.main_curve(self.probed.plain_probe).best
        (over_layer,) = paired_tests(score, whole, self.bootstrap)
        return Standing(
            self.metric,
            *estimate,
            self.chance,
            above_chance_p,
            name,
            value,
            *margin,
            whole.draws[0, 0],
            *over_layer[:3],
            self.probed.test_size,
        )


def by_rank(predictions: Predictions, count: int) -> tuple[Predictions, NDArray]:
    """Rank the runs by each fold's held-out loss, and answer each fold by its own n-th best.

    So no test row has a say in the head at which it is scored.

    Returns:
        A run for each of the first `count` ranks, and the chosen runs as (ranks, folds).
    """
    examples, runs, answers = predictions
    chosen = np.argsort(-np.stack(runs["fold_dev_scores"]), 0, kind="stable")[:count]
    rows = chosen[:, examples["fold"]] * len(examples) + np.arange(len(examples))
    ranks: pd.DataFrame = runs[: len(chosen)]
    return Predictions(examples, ranks, answers.iloc[rows.ravel()]), chosen
