"""How often the defaults give each verdict, on Gaussian vectors with and without a planted signal.

Run it with `python -m benchmarks.little_data`, or name some of `CASES` after that.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import task_folds, task_rounds
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.scoring.below_chance import below_chance_p
from pipeline.analyses.probing.scoring.comparisons import with_choice
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.notebook.examples import Given, task_table
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level, chance_p
from pipeline.stats.inference.curves import Curve, CurveKey, score_task
from pipeline.stats.inference.significance import paired_tests
from pipeline.store.scores import ALPHA
from pipeline.vectors.source import Vectors

Outcome = dict[str, float]


class Judged(NamedTuple):
    """One task on one model."""

    curves: dict[str, Curve]
    """By probe, in the metric that the task is judged by."""
    bootstrap: Bootstrap
    above_chance: bool
    leak: bool


def judged(layers: NDArray, labels: NDArray, **params: object) -> Judged:
    """Probe (layers, examples, width) as a study would, with splits or folds of its own making."""
    settings = ProbeSettings.parse({"baselines": [], "controls": False} | params)
    vectors = layers.astype(np.float32)
    table, kind, _ = task_table(Given(labels, None, np.arange(len(labels)), False), vectors)
    rounds = task_rounds(table, kind, task_folds(table, kind, False, settings))
    task = LabelledTask(table, kind, rounds)
    tables, checks, *_ = probe_labels(Vectors.of(vectors), task, settings, torch.device("cpu"))

    bootstrap, metric = Bootstrap.of([tables.examples]), checks.metric or "r2"
    curves = score_task(kind, tables, bootstrap, ["auroc"])
    by_probe = {key.probe: curve for key, curve in curves.items() if key.metric == metric}
    best = curves[CurveKey("linear", "task", metric)].best
    score = best.estimate()
    chance = chance_level(metric, tables.predictions["gold"], checks.chance)
    is_above = score.value > chance and chance_p(score, chance, best.holders) < ALPHA
    is_leak = below_chance_p(kind, tables, curves, bootstrap) < ALPHA
    return Judged(by_probe, bootstrap, is_above, is_leak)


def planted(random: Generator, labels: NDArray, strengths: list[float], width: int = 16) -> NDArray:
    """Layers that share half of their noise. Their first feature holds the label so strongly."""
    shape = (len(labels), width)
    layers = (random.normal(size=(len(strengths), *shape)) + random.normal(size=shape)) / 2**0.5
    layers[:, :, 0] += np.multiply.outer(strengths, labels)
    return np.asarray(layers)


def peak(random: Generator) -> Outcome:
    labels = random.permutation(300) % 2
    strengths = [0, 0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6, 2, 1.6, 1.4, 1.2]
    curve = judged(planted(random, labels, strengths, 32), labels).curves["linear"]
    return {"layer 9 is chosen": curve.layer == 9}


def two_models(random: Generator, advantage: float, folds: int | str) -> Outcome:
    labels = random.permutation(500) % 2
    strengths = np.array([0, 0.6, 0.9, 1.1, 1.3, 1])
    first, second = (
        judged(planted(random, labels, list(factor * strengths)), labels, folds=folds)
        for factor in (advantage, 1)
    )
    sides = with_choice(first.curves["linear"], 0), with_choice(second.curves["linear"], 1)
    return {"one beats the other": next(paired_tests(*sides, first.bootstrap)).p < ALPHA}


def unbalanced(random: Generator, strength: float) -> Outcome:
    labels = (random.random(1000) < 0.29).astype(int)
    layers = planted(random, labels, [0, strength / 2, strength, strength / 2], 32)
    return {"above chance": judged(layers, labels).above_chance}


def noise(random: Generator) -> Outcome:
    labels = random.permutation(300) % 2
    task = judged(planted(random, labels, [0] * 6), labels)
    score = task.curves["linear"].best.estimate()
    covered = score.ci_low <= 0.5 <= score.ci_high
    verdicts = {"above chance": task.above_chance, "a leak": task.leak}
    return {**verdicts, "covers 50%": covered, "accuracy": score.value}


def _mlp_gain(layers: NDArray, labels: NDArray) -> Outcome:
    task = judged(layers, labels, mlp=True)
    means = (task.curves[probe].layers.mean() for probe in ("mlp", "linear"))
    (test,) = paired_tests(next(means), next(means), task.bootstrap)
    return {"gain": test.difference, "significant": test.p < ALPHA}


def mlp_on_a_linear_signal(random: Generator) -> Outcome:
    classes = random.choice([2, 6, 20, 40])
    labels = random.permutation(1200) % classes
    means = random.normal(size=(classes, 64))[labels]
    layers = [strength * means + random.normal(size=means.shape) for strength in (0.1, 0.2, 0.4)]
    return _mlp_gain(np.stack(layers), labels)


def mlp_on_xor(random: Generator) -> Outcome:
    layers = random.normal(size=(1, 2000, 16))
    return _mlp_gain(layers, (layers[0, :, 0] * layers[0, :, 1] > 0).astype(int))


# By name, the number of draws and what one draw does.
CASES: dict[str, tuple[int, Callable[[Generator], Outcome]]] = {
    "peak": (60, peak),
    "equal_models": (200, partial(two_models, advantage=1, folds="auto")),
    "equal_models_one_split": (200, partial(two_models, advantage=1, folds=0)),
    "better_model": (40, partial(two_models, advantage=1.7, folds="auto")),
    # A shift of 0.824 standard deviations is an AUROC of 0.72.
    "unbalanced": (40, partial(unbalanced, strength=0.824)),
    "unbalanced_noise": (200, partial(unbalanced, strength=0)),
    "noise": (200, noise),
    "mlp_on_a_linear_signal": (40, mlp_on_a_linear_signal),
    "mlp_on_xor": (5, mlp_on_xor),
}

if __name__ == "__main__":
    # With more, each layer of these small problems would be sent to a process of its own.
    torch.set_num_threads(1)
    for name in sys.argv[1:] or CASES:
        draws, case = CASES[name]
        outcomes = pd.DataFrame([case(np.random.default_rng(seed)) for seed in range(draws)])
        print(f"{name}, {draws} draws:", outcomes.mean().round(3).to_dict(), flush=True)
