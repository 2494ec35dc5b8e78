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
from pipeline.analyses.probing.scoring.comparisons import with_choice_variance
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.notebook.examples import ExampleArguments, task_table
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level, chance_p
from pipeline.stats.inference.curves import Curve, CurveKey, score_task
from pipeline.stats.inference.significance import paired_tests
from pipeline.vectors.source import Vectors

Outcome = dict[str, float]
"""The verdicts and scores of one draw, by name. The benchmark prints their means."""


class Verdicts(NamedTuple):
    """What a study would conclude of one task on one model.

    Attributes:
        curves: By probe, in the metric that the task is judged by.
        bootstrap: The draws that the curves were scored on.
        above_chance: Whether the chosen layer is significantly above chance.
        leak: Whether the scores are so far below chance that the report warns of a leak.
    """

    curves: dict[str, Curve]
    bootstrap: Bootstrap
    above_chance: bool
    leak: bool


def judge(layers: NDArray, labels: NDArray, **params: object) -> Verdicts:
    """Probes (layers, examples, width) as a study would, with splits or folds of its own making."""
    settings = ProbeSettings.parse({"baselines": [], "controls": False} | params)
    vectors = layers.astype(np.float32)
    table, kind, *_ = task_table(
        ExampleArguments(labels, None, np.arange(len(labels)), False), vectors
    )
    rounds = task_rounds(table, kind, task_folds(table, kind, False, settings))
    task = LabelledTask(table, kind, rounds)
    outcome = probe_labels(Vectors.from_array(vectors), task, settings, torch.device("cpu"))

    tables = outcome.predictions
    bootstrap = Bootstrap.of([tables.examples])
    metric = outcome.checks.metric or "r2"
    curves = score_task(kind, tables, bootstrap, ["auroc"])
    by_probe = {key.probe: curve for key, curve in curves.items() if key.metric == metric}
    best = curves[CurveKey("linear", "task", metric)].best
    score = best.estimate()
    chance = chance_level(metric, tables.predictions["gold"], outcome.checks.chance)
    is_above = score.value > chance and chance_p(score, chance, best.class_units) < ALPHA
    is_leak = below_chance_p(kind, tables, curves, bootstrap) < ALPHA
    return Verdicts(by_probe, bootstrap, is_above, is_leak)


def planted(random: Generator, labels: NDArray, strengths: list[float], width: int = 16) -> NDArray:
    """Draws layers that share half of their noise, as (layers, examples, width).

    The first feature of each is shifted by the label times that layer's strength.
    """
    shape = (len(labels), width)
    layers = (random.normal(size=(len(strengths), *shape)) + random.normal(size=shape)) / 2**0.5
    layers[:, :, 0] += np.multiply.outer(strengths, labels)
    return np.asarray(layers)


def peak(random: Generator) -> Outcome:
    """Asks whether the layer with the strongest signal is the one chosen."""
    labels = random.permutation(300) % 2
    strengths = [0, 0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6, 2, 1.6, 1.4, 1.2]
    curve = judge(planted(random, labels, strengths, 32), labels).curves["linear"]
    return {"layer 9 is chosen": curve.layer == 9}


def two_models(random: Generator, advantage: float, folds: int | str) -> Outcome:
    """Compares two models, of which the first has `advantage` times the signal of the second."""
    labels = random.permutation(500) % 2
    strengths = np.array([0, 0.6, 0.9, 1.1, 1.3, 1])
    first = judge(planted(random, labels, list(advantage * strengths)), labels, folds=folds)
    second = judge(planted(random, labels, list(strengths)), labels, folds=folds)
    first_scores = with_choice_variance(first.curves["linear"], 0)
    second_scores = with_choice_variance(second.curves["linear"], 1)
    test = next(paired_tests(first_scores, second_scores, first.bootstrap))
    return {"one beats the other": test.p < ALPHA}


def unbalanced(random: Generator, strength: float) -> Outcome:
    """Asks whether a class that has 29% of the examples is detected."""
    labels = (random.random(1000) < 0.29).astype(int)
    layers = planted(random, labels, [0, strength / 2, strength, strength / 2], 32)
    return {"above chance": judge(layers, labels).above_chance}


def noise(random: Generator) -> Outcome:
    """Gives the verdicts on vectors that hold no signal."""
    labels = random.permutation(300) % 2
    verdicts = judge(planted(random, labels, [0] * 6), labels)
    score = verdicts.curves["linear"].best.estimate()
    return {
        "above chance": verdicts.above_chance,
        "a leak": verdicts.leak,
        "covers 50%": score.ci_low <= 0.5 <= score.ci_high,
        "accuracy": score.value,
    }


def _mlp_gain(layers: NDArray, labels: NDArray) -> Outcome:
    """Tests the MLP against the linear probe, on their means over the layers."""
    verdicts = judge(layers, labels, mlp=True)
    mlp = verdicts.curves["mlp"].layers.mean()
    linear = verdicts.curves["linear"].layers.mean()
    (test,) = paired_tests(mlp, linear, verdicts.bootstrap)
    return {"gain": test.difference, "significant": test.p < ALPHA}


def mlp_on_a_linear_signal(random: Generator) -> Outcome:
    """Asks whether the MLP gains where classes differ only in their means. It should not."""
    classes = random.choice([2, 6, 20, 40])
    labels = random.permutation(1200) % classes
    means = random.normal(size=(classes, 64))[labels]
    layers = [strength * means + random.normal(size=means.shape) for strength in (0.1, 0.2, 0.4)]
    return _mlp_gain(np.stack(layers), labels)


def mlp_on_xor(random: Generator) -> Outcome:
    """Asks whether the MLP gains on a label that no linear probe can read."""
    layers = random.normal(size=(1, 2000, 16))
    return _mlp_gain(layers, (layers[0, :, 0] * layers[0, :, 1] > 0).astype(int))


class Case(NamedTuple):
    """How many times to draw, and what one draw does."""

    draws: int
    draw: Callable[[Generator], Outcome]


CASES = {
    "peak": Case(60, peak),
    "equal_models": Case(200, partial(two_models, advantage=1, folds="auto")),
    "equal_models_one_split": Case(200, partial(two_models, advantage=1, folds=0)),
    "better_model": Case(40, partial(two_models, advantage=1.7, folds="auto")),
    # A shift of 0.824 standard deviations is an AUROC of 0.72.
    "unbalanced": Case(40, partial(unbalanced, strength=0.824)),
    "unbalanced_noise": Case(200, partial(unbalanced, strength=0)),
    "noise": Case(200, noise),
    "mlp_on_a_linear_signal": Case(40, mlp_on_a_linear_signal),
    "mlp_on_xor": Case(5, mlp_on_xor),
}


def main(names: list[str]) -> None:
    """Prints the mean outcome of each of these cases."""
    # With more, each layer of these small problems would be sent to a process of its own.
    torch.set_num_threads(1)
    for name in names:
        case = CASES[name]
        outcomes = [case.draw(np.random.default_rng(seed)) for seed in range(case.draws)]
        means = pd.DataFrame(outcomes).mean().round(3).to_dict()
        print(f"{name}, {case.draws} draws:", means, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
