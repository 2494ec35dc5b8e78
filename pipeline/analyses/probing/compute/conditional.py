"""Conditional probing (Hewitt et al. 2021): each layer beside something that is already known.

What is known is one of the model's layers, the user's covariates, or how sure a model was of its
answer. The exact linear probe reads it alone, and then side by side with each layer. The difference
is what that layer adds.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.runner import TaskResult, TaskRunner
from pipeline.analyses.probing.registry import PLAIN
from pipeline.analyses.probing.settings import ProbeSettings, resolve_layer
from pipeline.corpora.stored import CONFIDENCE_PREFIX
from pipeline.stats.conventions import ALONE, BESIDE, CONFIDENCE, COVARIATES
from pipeline.stats.splitting.splits import Splits
from pipeline.tasks.stored import CLASS_COVARIATE, COVARIATE, NUMBER_COVARIATE
from pipeline.vectors.source import Vectors


class _Encoding(NamedTuple):
    """What is known, as features."""

    vectors: Vectors
    """They have one layer, numbered 0."""
    spreads: NDArray
    """The spread that each feature has after standardising, as (width,)."""


def conditional_probes(
    runner: TaskRunner, table: pd.DataFrame, rounds: list[Splits[NDArray]]
) -> Iterator[tuple[str, TaskResult]]:
    """Yield two conditions and their results for each known thing: alone, and beside each layer."""
    vectors = runner.vectors
    settings = ProbeSettings(l2=runner.settings.l2)
    exact = replace(
        runner,
        labels={"task": runner.labels["task"]},
        settings=settings,
        keep=(),
        positive=None,
        kinds=[make_kind(PLAIN, settings)],
    )
    for name, encodings in _known_features(vectors, table, runner.settings.beyond_layer):
        # The best encoding stands alone. Otherwise, where a number's classes did harm, a layer that
        # only repeats the number would seem to add something.
        results = []
        for encoding in encodings:
            alone = replace(exact, vectors=encoding.vectors, emphasis=encoding.spreads)
            results.append(alone.run(rounds))
        yield ALONE + name, max(results, key=_held_out_score)

        # Under one penalty, a few covariates would drown in a wide layer's noise. So together they
        # get as much variance as the layer has.
        fullest = encodings[0]
        scale = np.sqrt(max(1, vectors.width / (fullest.spreads @ fullest.spreads)))
        emphasis = np.concatenate([scale * fullest.spreads, np.ones(vectors.width)])
        beside = replace(exact, vectors=_side_by_side(fullest.vectors, vectors), emphasis=emphasis)
        yield BESIDE + name, beside.run(rounds)


def _held_out_score(result: TaskResult) -> float:
    """Return the negated held-out loss, over all folds."""
    return float(result.tested[PLAIN, "task"].dev_scores.mean())


def _known_features(
    vectors: Vectors, table: pd.DataFrame, beyond_layer: int | None
) -> Iterator[tuple[str, list[_Encoding]]]:
    """Yield the name of each thing that is known, and its encodings, with the fullest first."""
    layer = resolve_layer(vectors.layers, beyond_layer)
    if layer is not None:
        one_layer = Vectors(lambda _, rows: vectors.read(layer, rows), [0], vectors.width)
        yield f"layer_{layer}", [_Encoding(one_layer, np.ones(vectors.width))]

    confidence = [name for name in table if name.startswith(NUMBER_COVARIATE + CONFIDENCE_PREFIX)]
    if confidence:
        yield CONFIDENCE, [_encode_covariates(table[confidence])]

    columns = [name for name in table if name.startswith(COVARIATE) and name not in confidence]
    if not columns:
        return
    # A covariate of a few whole numbers comes twice: as a number, and as classes.
    numbers = [name for name in columns if name.startswith(NUMBER_COVARIATE)]
    numbers_as_classes = {name.replace(NUMBER_COVARIATE, CLASS_COVARIATE, 1) for name in numbers}
    without_repeats = [name for name in columns if name not in numbers_as_classes]
    encodings = [_encode_covariates(table[columns])]
    if without_repeats != columns:
        encodings.append(_encode_covariates(table[without_repeats]))
    yield COVARIATES, encodings


def _encode_covariates(table: pd.DataFrame) -> _Encoding:
    """Encode every column so that each has the same total variance, however wide it becomes."""
    blocks = [_encode_column(table[name]) for name in table]
    widths = np.array([block.shape[1] for block in blocks])
    return _Encoding(Vectors.from_array(np.hstack(blocks)[None]), np.repeat(widths**-0.5, widths))


def _encode_column(values: pd.Series) -> NDArray:
    """Give classes a feature each. Give a number one, and another for whether it is missing."""
    if values.dtype.kind != "f":
        return np.asarray(pd.get_dummies(values, dummy_na=True), np.float32)
    # Standardised first, as float32 could lose the differences between timestamps and the like.
    z_scores = (values - values.mean()) / (values.std() or 1)
    features = [z_scores.fillna(0)]
    if values.hasnans:
        features.append(values.isna())
    return np.column_stack(features).astype(np.float32)


def _side_by_side(known: Vectors, vectors: Vectors) -> Vectors:
    """Put the known features before those of each layer."""

    def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
        """Read both, as (rows, the two widths together)."""
        return np.hstack([known.read(0, rows), vectors.read(layer, rows)])

    return Vectors(read, vectors.layers, known.width + vectors.width)
