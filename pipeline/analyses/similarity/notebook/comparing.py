"""Compares arrays that are given in memory, with the checks that a study makes.

Where a study's report would have a sentence, these calls warn. Each `stacklevel` counts the frames
from the warning up to the user's own line, so it must change if a call is nested more deeply.
"""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from pipeline.analyses.similarity.compute.cells import Request, Sample, Source, apply_measure
from pipeline.analyses.similarity.compute.grid import Cell, every_pair, similarity_grid
from pipeline.analyses.similarity.compute.layer import Layer, Pair, Undefined, light_layer
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import FEW_NEURONS, STANDARDISED, is_near_floor
from pipeline.errors import InputError
from pipeline.registry import short_name
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import layer_numbers

_CPU = torch.device("cpu")
_FLOOR_MEANING = "which is what the measure gives when one side's rows are shuffled"


def similarity(measure: str, x: ArrayLike, y: ArrayLike, standardise: bool = False) -> float:
    """Takes one measure from `x` to `y`, each of shape (examples, width).

    It warns if the value is near its noise floor, or if a few neurons may decide it.

    Raises:
        InputError: If the measure is undefined for these arrays.
    """
    arrays = {"x": finite_array(x, "x", (2,)), "y": finite_array(y, "y", (2,))}
    _require_same_rows(arrays)
    x_layer = Layer(torch.from_numpy(np.array(arrays["x"])))
    y_layer = Layer(torch.from_numpy(np.array(arrays["y"])))
    # This is the same shuffle that `similarity_frame` and a study take.
    order = Sample([], y_layer.rows).shuffled_order(_CPU)
    try:
        value = _forward_value(measure, Pair(x_layer, y_layer), standardise)
        floor = _forward_value(measure, Pair(x_layer, y_layer.permuted(order)), standardise)
    except Undefined as reason:
        raise InputError(f"{measure} is undefined here: {reason}.") from None

    if not standardise:
        shares = [x_layer.dominance(), y_layer.dominance()]
        _warn_if_dominated(shares, "Compare with `standardise=True`.", stacklevel=5)
    if is_near_floor(value, floor):
        warnings.warn(
            f"{measure} is {value:z.3f}, near its noise floor of {floor:z.3f}, {_FLOOR_MEANING}.",
            stacklevel=4,
        )
    return value


def similarity_frame(
    a: ArrayLike,
    b: ArrayLike | None,
    measures: str | Sequence[str],
    standardise: bool,
    noise_floor: bool = True,
) -> pd.DataFrame:
    """Gives a row for each measure and each two layers. See `layerscope.similarity`."""
    settings = SimilaritySettings.parse({"measures": measures})
    raw_names = list(dict.fromkeys(settings.measures))
    standardised_names = [name + STANDARDISED for name in raw_names]
    stacks, numbers = _read_stacks(a, b)

    # The standardised form has a column of its own, so it is computed in either case.
    if standardise:
        main_names = standardised_names
        cells = _compute_cells(stacks, standardised_names, noise_floor)
    else:
        main_names = raw_names
        cells = _compute_cells(stacks, raw_names + standardised_names, noise_floor)
    observed = [cell for cell in cells if cell.condition == "observed"]
    main_cells = [cell for cell in observed if cell.measure in main_names]
    main_cells.sort(key=lambda cell: (main_names.index(cell.measure), cell.a, cell.b))
    _check_undefined(main_cells, numbers)
    table = _table(main_cells, cells, numbers, noise_floor)

    if not standardise:
        shares = []
        for stack in stacks:
            shares += [light_layer(torch.tensor(layer)).dominance() for layer in stack]
        _warn_if_dominated(shares, "Read the column `standardised`.", stacklevel=4)
    if noise_floor:
        _warn_if_near_floor(table)
    return table


def _forward_value(measure: str, pair: Pair, standardise: bool) -> float:
    """Takes a measure from the pair's first layer to its second."""
    forward, _ = apply_measure(measure, pair.standardised if standardise else pair)
    return forward


def _read_stacks(a: ArrayLike, b: ArrayLike | None) -> tuple[list[NDArray], list[int]]:
    """Checks the user's one or two arrays.

    Returns:
        Each as (layers, examples, width), and the numbers of all their layers in turn.
    """
    arguments = {"a": a} if b is None else {"a": a, "b": b}
    arrays = {name: finite_array(values, name, (2, 3)) for name, values in arguments.items()}
    _require_same_rows(arrays)
    stacks = []
    numbers: list[int] = []
    for name, array in arrays.items():
        stack = array.reshape(-1, *array.shape[-2:])
        stacks.append(stack)
        numbers += layer_numbers(arguments[name], len(stack))
    return stacks, numbers


def _require_same_rows(arrays: dict[str, NDArray]) -> None:
    """Refuses two arrays, given by their arguments' names, that differ in their examples."""
    row_counts = {name: array.shape[-2] for name, array in arrays.items()}
    if len(set(row_counts.values())) > 1:
        first, second = row_counts
        raise InputError(
            f"{first} has {row_counts[first]} rows and {second} has {row_counts[second]}; "
            "rows are the same examples."
        )


def _compute_cells(stacks: list[NDArray], measures: list[str], noise_floor: bool) -> list[Cell]:
    """Compares each layer of the first stack with each of the last, counting through both."""
    sources = []
    for index, stack in enumerate(stacks):
        sources += [Source(partial(np.array, layer), layer.shape[1], index) for layer in stack]
    first_stack_size, rows, _ = stacks[0].shape
    requests = every_pair(len(sources))
    if len(stacks) > 1:
        requests = [request for request in requests if request.a < first_stack_size <= request.b]
    if noise_floor:
        requests += [Request(request.a, request.b, permuted=True) for request in requests]
    cells = similarity_grid(Sample(sources, rows), requests, measures, _CPU)
    return [cell for cell in cells if cell.a < first_stack_size]


def _table(
    main_cells: list[Cell], all_cells: list[Cell], numbers: list[int], noise_floor: bool
) -> pd.DataFrame:
    """Makes a row of each main cell, with its floor and its standardised form beside it."""
    values = {(cell.measure, cell.condition, cell.a, cell.b): cell.value for cell in all_cells}

    def column(measures: list[str], condition: str) -> NDArray:
        """Looks up a value for each row, given its measure. An undefined one becomes NaN."""
        rows = zip(measures, main_cells, strict=True)
        return np.array([values[name, condition, cell.a, cell.b] for name, cell in rows], float)

    main_names = [cell.measure for cell in main_cells]
    raw_names = [name.removesuffix(STANDARDISED) for name in main_names]
    standardised_names = [name + STANDARDISED for name in raw_names]
    table = pd.DataFrame(
        {
            "measure": [short_name(name) for name in raw_names],
            "layer_a": [numbers[cell.a] for cell in main_cells],
            "layer_b": [numbers[cell.b] for cell in main_cells],
            "value": column(main_names, "observed"),
        }
    )
    if noise_floor:
        table["noise_floor"] = column(main_names, "permuted")
        table["near_floor"] = is_near_floor(table["value"], table["noise_floor"])
    table["standardised"] = column(standardised_names, "observed")
    if noise_floor:
        table["standardised_noise_floor"] = column(standardised_names, "permuted")
    return table


def _check_undefined(cells: list[Cell], numbers: list[int]) -> None:
    """Warns of cells without a value, and refuses a table in which no cell has one."""
    undefined = [cell for cell in cells if cell.value is None]
    if not undefined:
        return
    first = undefined[0]
    measure = short_name(first.measure.removesuffix(STANDARDISED))
    message = (
        f"{measure} is undefined for layers {numbers[first.a]} and {numbers[first.b]}: "
        f"{first.reason}."
    )
    if len(undefined) == len(cells):
        raise InputError(message)
    warnings.warn(f"{len(undefined)} values are NaN. {message}", stacklevel=4)


def _warn_if_dominated(shares: list[float | None], advice: str, stacklevel: int) -> None:
    """Warns if any layer has a `Layer.dominance`."""
    dominant_shares = [share for share in shares if share]
    if dominant_shares:
        warnings.warn(
            f"{FEW_NEURONS} neurons hold up to {max(dominant_shares):.0%} of a layer's "
            f"variance, and may decide the result. {advice}",
            stacklevel=stacklevel,
        )


def _warn_if_near_floor(table: pd.DataFrame) -> None:
    """Warns of the rows near their floor, and quotes the highest, which misleads the most."""
    near_floor = table[table["near_floor"]]
    if near_floor.empty:
        return
    highest = near_floor.loc[near_floor["value"].idxmax()]
    warnings.warn(
        f"In {len(near_floor)} of {len(table)} rows the value is near its noise floor, "
        f"{_FLOOR_MEANING}. For layers {highest['layer_a']} and {highest['layer_b']}, "
        f"{highest['measure']} is {highest['value']:z.3f} and its floor "
        f"{highest['noise_floor']:z.3f}. The column `near_floor` marks those rows.",
        stacklevel=4,
    )
