"""Timing, and the check that both sides gave the same answer."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
ROUNDS = 3


class Row(NamedTuple):
    work: str
    against: str
    ours: float
    theirs: float
    target: float | None


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def race(*sides: Callable[[], Any], once_past: float = 30) -> list[tuple[Any, float]]:
    """Each side's answer and median time. Sides take turns, so a slow spell falls on them all.

    A side that takes over `once_past` seconds is not run again.
    """
    runs: list[list[tuple[Any, float]]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for side, own in zip(sides, runs, strict=True):
            if not own or own[0][1] < once_past:
                own.append(timed(side))
    return [(own[0][0], median(seconds for _, seconds in own)) for own in runs]


def require_same(what: str, difference: float, tolerance: float) -> None:
    if not difference <= tolerance:
        raise SystemExit(f"{what}: the two sides differ by {difference:g}, over {tolerance:g}.")
