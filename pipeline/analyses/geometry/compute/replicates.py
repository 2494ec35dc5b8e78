"""The jackknife takes a measure once on all rows, and once without each part of the rows.

A bootstrap would not do, because it repeats rows, and a repeated row is its own nearest neighbour.
"""

from collections.abc import Callable
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.geometry.stored import JACKKNIFE_PARTS

_TOO_FEW = "too few vectors are distinct"


class Division(NamedTuple):
    """Which rows belong together. Both arrays have the shape (rows,)."""

    groups: NDArray
    """A number that the rows of one document, minimal pair or other group share."""
    parts: NDArray
    """Each row's part, from 0 to `JACKKNIFE_PARTS` − 1. A group lies within one part."""


class Jackknifed(NamedTuple):
    """One measure of one cloud."""

    value: float
    replicates: list[float]
    """The value without each part in turn."""
    rows: int
    reason: str = ""
    """Why there is no value, in words that can follow "where"."""


def jackknife(estimate: Callable[[NDArray], float], rows: int) -> Jackknifed:
    """Calls `estimate` with all parts, and without each. It takes a mask of the parts to use."""
    all_parts = np.arange(JACKKNIFE_PARTS)
    value = estimate(np.ones(JACKKNIFE_PARTS, bool))
    if np.isnan(value):
        return undefined(rows)
    replicates = [estimate(all_parts != left_out) for left_out in all_parts]
    return Jackknifed(value, replicates, rows)


def undefined(rows: int, reason: str = _TOO_FEW) -> Jackknifed:
    """Stands for a measure that has no value on this cloud."""
    return Jackknifed(nan, [nan] * JACKKNIFE_PARTS, rows, reason)
