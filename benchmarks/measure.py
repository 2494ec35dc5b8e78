"""Timing, and the check that both sides gave the same answer."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ROUNDS = 3


class Row(NamedTuple):
    """One comparison of Layerscope with another way to do the same work.

    Attributes:
        work: What both sides did.
        against: How the other side did it.
        ours: Layerscope's cost, in seconds unless `work` names another unit.
        theirs: The other side's cost.
        target: The ratio of theirs to ours that we aim at, if there is one.
    """

    work: str
    against: str
    ours: float
    theirs: float
    target: float | None


class Timing(NamedTuple):
    """What a function returned, and how long it took."""

    answer: Any
    seconds: float


def timed(work: Callable[[], Any]) -> Timing:
    """Calls a function once."""
    start = time.perf_counter()
    answer = work()
    return Timing(answer, time.perf_counter() - start)


def race(*sides: Callable[[], Any], once_past: float = 30) -> list[Timing]:
    """Gives each side's first answer and median time.

    The sides take turns, so that a slow spell of the machine falls on them all.

    Args:
        sides: The functions to time.
        once_past: A side that takes more seconds than this is not run again.
    """
    runs_by_side: list[list[Timing]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for side, runs in zip(sides, runs_by_side, strict=True):
            if not runs or runs[0].seconds < once_past:
                runs.append(timed(side))
    timings = []
    for runs in runs_by_side:
        timings.append(Timing(runs[0].answer, median(run.seconds for run in runs)))
    return timings


def require_same(what: str, difference: float, tolerance: float) -> None:
    """Stops the benchmark if the two sides' answers differ by more than the tolerance, or NaN."""
    if not difference <= tolerance:
        raise SystemExit(f"{what}: the two sides differ by {difference:g}, over {tolerance:g}.")


def require_same_vectors(what: str, vectors: NDArray, expected: NDArray) -> None:
    """Stops the benchmark if any vector, along the last axis, is off by over a relative 1e-4."""
    errors = np.linalg.norm(vectors - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    require_same(what, errors.max(), 1e-4)
