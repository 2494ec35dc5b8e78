"""Conditional probing (Hewitt et al. 2021): each layer beside something that is already known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.runner import TaskResult, TaskRunner
from pipeline.analyses.probing.registry import PLAIN
from pipeline.analyses.probing.settings import ProbeSettings, layer_among
from pipeline.analyses.probing.stored import ALONE, BESIDE, COVARIATES
from pipeline.stats.splitting.splits import Splits
from pipeline.tasks.stored import CLASS_COVARIATE, COVARIATE, NUMBER_COVARIATE
from pipeline.vectors.source import Vectors

# Features, and the spread that each has after standardising.
_Encoding = tuple[Vectors, NDArray]


def conditional_probes(
    runner: TaskRunner, table: pd.DataFrame, rounds: list[Splits[NDArray]]
) -> Iterator[tuple[str, TaskResult]]:
    """By condition, the exact linear probe on what is given alone, and beside each layer."""
    settings, vectors = ProbeSettings(l2=runner.settings.l2), runner.vectors
    exact = replace(
        runner,
        labels={"task": runner.labels["task"]},
        settings=settings,
        keep=(),
        kinds=[make_kind(PLAIN, settings)],
    )
    for name, encodings in _given(vectors, table, runner.settings.beyond_layer):
        # A layer that only repeats a number would win if the number's classes did harm alone.
        results = [
            replace(exact, vectors=given, emphasis=spreads).run(rounds)
            for given, spreads in encodings
        ]
        yield ALONE + name, max(results, key=_held_out_score)

        given, spreads = encodings[0]
        # Under one penalty, a few covariates would drown in a wide layer's noise.
        weight = np.sqrt(max(1, vectors.width / (spreads @ spreads)))
        emphasis = np.concatenate([weight * spreads, np.ones(vectors.width)])
        beside = replace(exact, vectors=_side_by_side(given, vectors), emphasis=emphasis)
        yield BESIDE + name, beside.run(rounds)


def _held_out_score(result: TaskResult) -> float:
    return float(result.tested[PLAIN, "task"].dev_scores.mean())


def _given(
    vectors: Vectors, table: pd.DataFrame, asked_layer: int | None
) -> Iterator[tuple[str, list[_Encoding]]]:
    """The name of each thing that is known, and the ways to encode it. The fullest comes first."""
    layer = layer_among(vectors.layers, asked_layer)
    if layer is not None:
        alone = Vectors(lambda _, rows: vectors.read(layer, rows), [0], vectors.width)
        yield f"layer_{layer}", [(alone, np.ones(vectors.width))]

    columns = [name for name in table if name.startswith(COVARIATE)]
    if not columns:
        return
    # A few whole numbers come both as a number and as classes.
    numbers = [name for name in columns if name.startswith(NUMBER_COVARIATE)]
    repeats = {name.replace(NUMBER_COVARIATE, CLASS_COVARIATE, 1) for name in numbers}
    as_numbers = [name for name in columns if name not in repeats]
    choices = [columns] if as_numbers == columns else [columns, as_numbers]
    yield COVARIATES, [_covariates(table[names]) for names in choices]


def _covariates(table: pd.DataFrame) -> _Encoding:
    """A covariate has the same variance in any number of columns."""
    blocks = [_encoded(table[name]) for name in table]
    widths = np.array([block.shape[1] for block in blocks])
    return Vectors.of(np.hstack(blocks)[None]), np.repeat(widths**-0.5, widths)


def _encoded(values: pd.Series) -> NDArray:
    """A column for each class; or the number, and whether it is missing."""
    if values.dtype.kind != "f":
        return np.asarray(pd.get_dummies(values, dummy_na=True), np.float32)
    # Here, as float32 could lose the differences between large numbers, such as timestamps.
    scores = ((values - values.mean()) / (values.std() or 1)).fillna(0)
    return np.column_stack([scores, values.isna()] if values.hasnans else [scores]).astype("f4")


def _side_by_side(given: Vectors, vectors: Vectors) -> Vectors:
    def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
        return np.hstack([given.read(0, rows), vectors.read(layer, rows)])

    return Vectors(read, vectors.layers, given.width + vectors.width)
