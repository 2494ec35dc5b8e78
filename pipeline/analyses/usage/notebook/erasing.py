"""An eraser for vectors given in memory."""

import warnings
from dataclasses import replace
from typing import Any

from pipeline.analyses.usage.compute.eraser import Eraser, rank_doubts, whiten
from pipeline.errors import InputError
from pipeline.notebook.examples import as_series, regresses
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import record_of

_EXAMPLES_A_DIMENSION = 2


def fitted_eraser(features: Any, labels: Any, regression: bool | None, shrinkage: bool) -> Eraser:
    origin, layers = record_of(features)
    array = finite_array(features, "features", (2, 3))
    values = as_series(labels, "labels", regression)
    if array.ndim == 3 and len(array) > 1:
        raise InputError(
            f"An eraser is of one layer, and these features have {len(array)}. Give it "
            "features[layer], of shape (examples, width)."
        )
    examples, width = array.shape[-2], array.shape[-1]
    array = array.reshape(examples, width)
    if len(values) != examples:
        raise InputError(f"There are {examples} examples and {len(values)} labels.")
    regression = regresses(values, regression)
    if values.nunique() < 2:
        raise InputError("Every label is the same, so there is nothing to erase.")
    column = values.to_numpy(float) if regression else values.factorize()[0]
    eraser = whiten(lambda rows: array[rows, None], column, regression, shrinkage).eraser()
    doubts = rank_doubts(eraser.rank, width)
    if not shrinkage and examples < _EXAMPLES_A_DIMENSION * width:
        doubts.append(
            f"With {examples:,} examples of width {width:,}, the eraser may not hold on other "
            "rows. See `shrinkage`."
        )
    for message in doubts:
        warnings.warn(message, stacklevel=3)
    # An eraser of [CLS] vectors is meant for that very token.
    spares = origin is None or origin.pooling != "cls"
    return replace(eraser, origin=origin, layer=layers[0] if layers else None, spares=spares)
