"""The exact linear probe on many small sets of features, such as a model's heads.

Each set takes the place of a layer. The probe, its penalty and its folds are those of any layer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.labelled import LabelledTask, task_runner
from pipeline.analyses.probing.compute.testing import Tested
from pipeline.analyses.probing.registry import PLAIN
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import Answers, Predictions, Run, tested_examples
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.vectors.source import Vectors


class NarrowProbes(NamedTuple):
    """The test answers of each set's probe, and the first round's probes that were to be kept."""

    predictions: Predictions
    probe: Probe


def probe_narrow(
    features: Callable[[Splits[NDArray]], Vectors],
    task: LabelledTask,
    settings: ProbeSettings,
    device: torch.device,
    cache: Cache = NO_CACHE,
) -> NarrowProbes:
    """Fit and test a probe on each set of features, in each of the task's rounds.

    Args:
        features: Gives the sets for one round, which may choose them on its own training rows.
        task: The labels and the rounds.
        settings: Only `l2`, `metric` and `keep` count.
        device: Where the probes are fitted.
        cache: Where fits are stored for reuse.
    """
    plain = ProbeSettings(
        l2=settings.l2, metric=settings.metric, keep=settings.keep, controls=False
    )
    results = []
    for rows in task.rounds:
        runner = replace(
            task_runner(features(rows), task, plain, device), is_narrow=True, cache=cache
        )
        results.append(runner.run([rows]))

    tested = Tested.over_folds([result.tested[PLAIN, "task"] for result in results])
    answers = []
    for index, number in enumerate(runner.vectors.layers):
        dev_scores = tested.dev_scores[index, 0].astype(float)
        run = Run(
            PLAIN,
            "task",
            layer=number,
            dev_score=dev_scores.mean(),
            l2=tested.l2[index, 0].item(),
            converged=tested.converged[index, 0].item(),
            fold_dev_scores=dev_scores.tolist(),
        )
        outputs = (tested.predicted, tested.bits, tested.odds)
        answers.append(Answers(run, *(output[index, 0] for output in outputs)))
    test_rows = [rows.test for rows in task.rounds]
    gold = [runner.labels["task"][np.concatenate(test_rows)]] * len(answers)
    examples = tested_examples(task.table, test_rows)
    predictions = Predictions.from_answers(answers, gold, examples, runner.classes, task.columns)
    return NarrowProbes(predictions, results[0].probes[PLAIN])
