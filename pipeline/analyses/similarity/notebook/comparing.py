"""The similarity of arrays given in memory, with the checks that a study makes."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from pipeline.analyses.similarity.compute.cells import Request, Sample, Source
from pipeline.analyses.similarity.compute.grid import Cell, every_pair, similarity_grid
from pipeline.analyses.similarity.compute.layer import Layer, Pair, Undefined, light_layer
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import FEW_NEURONS, STANDARDISED, is_near_floor
from pipeline.errors import InputError
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import layer_numbers

_CPU = torch.device("cpu")
_FLOOR = "which is what the measure gives when one side's rows are shuffled"


def similarity(measure: str, x: ArrayLike, y: ArrayLike, standardise: bool = False) -> float:
    """One measure between two arrays (examples, width). Warns if it is near its noise floor."""
    arrays = {"x": finite_array(x, "x", (2,)), "y": finite_array(y, "y", (2,))}
    _require_same_rows(arrays)
    first, second = (Layer(torch.from_numpy(np.array(array))) for array in arrays.values())
    # The shuffle that `similarity_frame` and a study take.
    order = Sample([], len(arrays["y"])).order(_CPU)
    try:
        value = _measured(measure, Pair(first, second), standardise)
        floor = _measured(measure, Pair(first, second.permuted(order)), standardise)
    except Undefined as reason:
        raise InputError(f"{measure} is undefined here: {reason}.") from None
    if not standardise:
        shares = [first.dominance(), second.dominance()]
        _warn_if_dominated(shares, "Compare with `standardise=True`.", stacklevel=5)
    if is_near_floor(value, floor):
        warnings.warn(
            f"{measure} is {value:z.3f}, near its noise floor of {floor:z.3f}, {_FLOOR}.",
            stacklevel=4,
        )
    return value


def _measured(measure: str, pair: Pair, standardise: bool) -> float:
    return MEASURES[measure].compute(pair.standardised if standardise else pair)[0]


def similarity_frame(
    a: ArrayLike,
    b: ArrayLike | None,
    measures: str | Sequence[str],
    standardise: bool,
    noise_floor: bool = True,
) -> pd.DataFrame:
    """A row for each measure and each two layers. The arguments are those of `api.similarity`."""
    names = list(dict.fromkeys(SimilaritySettings.parse({"measures": measures}).measures))
    given = {"a": a} if b is None else {"a": a, "b": b}
    stacks = {name: finite_array(values, name, (2, 3)) for name, values in given.items()}
    _require_same_rows(stacks)
    sides = [list(stack.reshape(-1, *stack.shape[-2:])) for stack in stacks.values()]
    numbers: list[int] = []
    for values, side in zip(given.values(), sides, strict=True):
        numbers += layer_numbers(values, len(side))

    standardised = [name + STANDARDISED for name in names]
    cells = _cells(sides, standardised if standardise else names + standardised, noise_floor)
    asked = standardised if standardise else names
    shown = [cell for cell in cells if cell.condition == "observed" and cell.measure in asked]
    shown.sort(key=lambda cell: (asked.index(cell.measure), cell.a, cell.b))
    _check_undefined(shown, numbers)
    table = _table(shown, cells, numbers, noise_floor)
    if not standardise:
        shares = []
        for side in sides:
            shares += [light_layer(torch.tensor(layer)).dominance() for layer in side]
        _warn_if_dominated(shares, "Read the column `standardised`.", stacklevel=4)
    if noise_floor:
        _warn_if_near_floor(table)
    return table


def _cells(sides: list[list[NDArray]], measures: list[str], noise_floor: bool) -> list[Cell]:
    """Each layer of the first side against each of the last. Layers are counted through both."""
    sources = []
    for stack, side in enumerate(sides):
        sources += [Source(partial(np.array, layer), layer.shape[1], stack) for layer in side]
    requests = every_pair(len(sources))
    if len(sides) > 1:
        requests = [request for request in requests if request.a < len(sides[0]) <= request.b]
    if noise_floor:
        requests += [Request(request.a, request.b, permuted=True) for request in requests]
    cells = similarity_grid(Sample(sources, len(sides[0][0])), requests, measures, _CPU)
    return [cell for cell in cells if cell.a < len(sides[0])]


def _table(
    shown: list[Cell], cells: list[Cell], numbers: list[int], noise_floor: bool
) -> pd.DataFrame:
    """A row for each of `shown`, with its floor and its standardised form from `cells`."""
    values = {(cell.measure, cell.condition, cell.a, cell.b): cell.value for cell in cells}

    def column(measures: list[str], condition: str) -> NDArray:
        pairs = zip(measures, shown, strict=True)
        return np.array([values[name, condition, cell.a, cell.b] for name, cell in pairs], float)

    asked = [cell.measure for cell in shown]
    names = [name.removesuffix(STANDARDISED) for name in asked]
    standardised = [name + STANDARDISED for name in names]
    table = pd.DataFrame(
        {
            "measure": names,
            "layer_a": [numbers[cell.a] for cell in shown],
            "layer_b": [numbers[cell.b] for cell in shown],
            "value": column(asked, "observed"),
        }
    )
    if noise_floor:
        table["noise_floor"] = column(asked, "permuted")
        table["near_floor"] = is_near_floor(table["value"], table["noise_floor"])
    table["standardised"] = column(standardised, "observed")
    if noise_floor:
        table["standardised_noise_floor"] = column(standardised, "permuted")
    return table


def _require_same_rows(arrays: dict[str, NDArray]) -> None:
    if len({array.shape[-2] for array in arrays.values()}) > 1:
        (x, first), (y, second) = ((name, array.shape[-2]) for name, array in arrays.items())
        raise InputError(f"{x} has {first} rows and {y} has {second}; rows are the same examples.")


def _check_undefined(cells: list[Cell], numbers: list[int]) -> None:
    """Warns of cells without a value, and refuses a table that has no other."""
    undefined = [cell for cell in cells if cell.value is None]
    if not undefined:
        return
    first = undefined[0]
    message = (
        f"{first.measure.removesuffix(STANDARDISED)} is undefined for layers {numbers[first.a]} "
        f"and {numbers[first.b]}: {first.reason}."
    )
    if len(undefined) == len(cells):
        raise InputError(message)
    warnings.warn(f"{len(undefined)} values are NaN. {message}", stacklevel=4)


def _warn_if_dominated(shares: list[float | None], advice: str, stacklevel: int) -> None:
    if any(shares):
        warnings.warn(
            f"{FEW_NEURONS} neurons hold up to {max(filter(None, shares)):.0%} of a layer's "
            f"variance, and may decide the result. {advice}",
            stacklevel=stacklevel,
        )


def _warn_if_near_floor(table: pd.DataFrame) -> None:
    near = table[table["near_floor"]]
    if near.empty:
        return
    highest = near.loc[near["value"].idxmax()]
    warnings.warn(
        f"In {len(near)} of {len(table)} rows the value is near its noise floor, {_FLOOR}. For "
        f"layers {highest['layer_a']} and {highest['layer_b']}, {highest['measure']} is "
        f"{highest['value']:z.3f} and its floor {highest['noise_floor']:z.3f}. The column "
        "`near_floor` marks those rows.",
        stacklevel=4,
    )
