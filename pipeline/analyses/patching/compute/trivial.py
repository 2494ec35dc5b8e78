"""Finds the cells whose values follow from how patching works, in whatever model.

All are in the residual stream. A patch of layer 0 swaps the words themselves, and one of the last
layer swaps what the answer is read from. A patch of all tokens from the first difference on, at any
layer, turns the rest of one run into the other.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.patching.compute.alignment import AlignedPair
from pipeline.analyses.patching.compute.effects import Cell
from pipeline.models.site_kinds import RESIDUAL


def trivial_cells(
    kind: str, cells: Sequence[Cell], pairs: Sequence[AlignedPair], last_layer: int
) -> NDArray:
    """Tell for each cell of a map whether it is trivial, as (cells,)."""
    if kind != RESIDUAL:
        return np.zeros(len(cells), bool)
    whole = _columns_with_all_that_differs(pairs)
    return np.array([cell.layer in (0, last_layer) or cell.unit in whole for cell in cells])


def _columns_with_all_that_differs(pairs: Sequence[AlignedPair]) -> list[int]:
    """Find a column that, in most pairs, holds every token from the first difference on."""
    counts: Counter[int] = Counter()
    for pair in pairs:
        columns = {*pair.clean.columns[pair.shared :], *pair.corrupt.columns[pair.shared :]}
        if len(columns) == 1:
            counts.update(columns)
    return [column for column, count in counts.items() if count > len(pairs) / 2]
