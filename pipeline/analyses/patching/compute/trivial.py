"""Finds the cells whose values follow from how patching works, in whatever model.

All are in the residual stream. A patch of layer 0 swaps the words themselves, and one of the last
layer swaps what the answer is read from. A patch of all tokens from the first difference on, at any
layer, turns the rest of one run into the other, and one before that difference changes nothing.
"""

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
    # For each pair, the columns of the tokens from its first difference on.
    reached = [
        {*pair.clean.columns[pair.shared :], *pair.corrupt.columns[pair.shared :]} for pair in pairs
    ]
    real = set[int]().union(*reached)
    real -= {column for column in real if reached.count({column}) > len(pairs) / 2}
    return np.array([cell.layer in (0, last_layer) or cell.unit not in real for cell in cells])
