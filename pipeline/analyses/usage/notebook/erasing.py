"""Fitting an eraser to vectors and labels that are given in memory."""

import warnings
from dataclasses import replace
from typing import Any

from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.compute.leace import rank_warnings, whiten
from pipeline.errors import InputError
from pipeline.notebook.examples import decide_regression, one_layer_with_labels

# With fewer examples than this, an eraser without shrinkage fits only its own rows.
_MIN_EXAMPLES_PER_DIMENSION = 2


def fit_eraser_to_features(
    features: Any, labels: Any, regression: bool | None, shrinkage: bool
) -> Eraser:
    """Check the user's features and labels, and fit an eraser to them.

    Args:
        features: One layer's vectors, as (examples, width) or (1, examples, width).
        labels: A class or a value for each example.
        regression: Whether the labels are values. With None, the labels decide.
        shrinkage: Whether to shrink the covariance, which suits new rows better.
    """
    array, values, origin, layer = one_layer_with_labels(features, labels, "An eraser", regression)
    examples, width = array.shape
    regression = decide_regression(values, regression)
    if values.nunique() < 2:
        raise InputError("Every label is the same, so there is nothing to erase.")

    numeric_labels = values.to_numpy(float) if regression else values.factorize()[0]
    eraser = whiten(lambda rows: array[rows, None], numeric_labels, regression, shrinkage).eraser()
    messages = rank_warnings(eraser.rank, width)
    if not shrinkage and examples < _MIN_EXAMPLES_PER_DIMENSION * width:
        messages.append(
            f"With {examples:,} examples of width {width:,}, the eraser may not hold on other "
            "rows. See `shrinkage`."
        )
    for message in messages:
        warnings.warn(message, stacklevel=3)
    # An eraser of [CLS] vectors is meant for that token, so it must not spare special tokens.
    spares = origin is None or origin.pooling != "cls"
    return replace(eraser, origin=origin, layer=layer, spares_special_tokens=spares)
