"""The similarity of arrays given in memory."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import InputError
from pipeline.similarity.cells import Sample, Source
from pipeline.similarity.grid import every_pair, similarity_grid
from pipeline.similarity.layer import Layer, Pair, Undefined, light_layer
from pipeline.similarity.registry import MEASURES
from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.stored import FEW_NEURONS, STANDARDISED
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import layer_numbers


def similarity(measure: str, x: ArrayLike, y: ArrayLike, standardise: bool = False) -> float:
    arrays = {"x": finite_array(x, "x", (2,)), "y": finite_array(y, "y", (2,))}
    _require_same_rows(arrays)
    layers = [_layer(array) for array in arrays.values()]
    try:
        pair = Pair(layers[0], layers[1])
        value = MEASURES[measure].compute(pair.standardised if standardise else pair)[0]
    except Undefined as reason:
        raise InputError(f"{measure} is undefined here: {reason}.") from None
    if not standardise:
        _warn_if_dominated([layer.dominance() for layer in layers], stacklevel=5)
    return value


def similarity_frame(
    a: ArrayLike, b: ArrayLike | None, measures: str | Sequence[str], standardise: bool
) -> pd.DataFrame:
    names = SimilaritySettings.parse({"measures": measures}).measures
    given = {"a": a} if b is None else {"a": a, "b": b}
    stacks = {name: finite_array(values, name, (2, 3)) for name, values in given.items()}
    _require_same_rows(stacks)
    sides = [list(stack.reshape(-1, *stack.shape[-2:])) for stack in stacks.values()]
    layers = [layer for side in sides for layer in side]
    first_of_b = 0 if b is None else len(sides[0])
    numbers = [
        number
        for values, side in zip(given.values(), sides, strict=True)
        for number in layer_numbers(values, len(side))
    ]
    asked = {name + STANDARDISED if standardise else name: name for name in names}
    sources = [
        Source(partial(np.array, layer), layer.shape[1], number)
        for number, side in enumerate(sides)
        for layer in side
    ]
    requests = [own for own in every_pair(len(layers)) if b is None or own.a < first_of_b <= own.b]
    grid = similarity_grid(Sample(sources, len(layers[0])), requests, [*asked], torch.device("cpu"))
    cells = [cell for cell in grid if cell.a < len(sides[0])]
    if undefined := [cell for cell in cells if cell.value is None]:
        first = undefined[0]
        message = (
            f"{asked[first.measure]} is undefined for layers {numbers[first.a]} and "
            f"{numbers[first.b]}: {first.reason}."
        )
        if len(undefined) == len(cells):
            raise InputError(message)
        warnings.warn(f"{len(undefined)} values are NaN. {message}", stacklevel=3)
    if not standardise:
        _warn_if_dominated(
            [light_layer(torch.tensor(layer)).dominance() for layer in layers], stacklevel=4
        )
    cells.sort(key=lambda cell: ([*asked].index(cell.measure), cell.a, cell.b))
    rows = [(asked[cell.measure], numbers[cell.a], numbers[cell.b], cell.value) for cell in cells]
    table = pd.DataFrame(rows, columns=["measure", "layer_a", "layer_b", "value"])
    return table.astype({"value": float})


def _layer(array: NDArray) -> Layer:
    return Layer(torch.from_numpy(np.array(array)))


def _require_same_rows(arrays: dict[str, NDArray]) -> None:
    if len({array.shape[-2] for array in arrays.values()}) > 1:
        (x, first), (y, second) = ((name, array.shape[-2]) for name, array in arrays.items())
        raise InputError(f"{x} has {first} rows and {y} has {second}; rows are the same examples.")


def _warn_if_dominated(shares: list[float | None], stacklevel: int) -> None:
    if any(shares):
        warnings.warn(
            f"{FEW_NEURONS} neurons hold up to {max(filter(None, shares)):.0%} of a layer's "
            "variance, and may decide the result. Compare with `standardise=True`.",
            stacklevel=stacklevel,
        )
