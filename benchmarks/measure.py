"""Timing, and the check that both sides gave the same answer."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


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


def require_same(what: str, difference: float, tolerance: float) -> None:
    if not difference <= tolerance:
        raise SystemExit(f"{what}: the two sides differ by {difference:g}, over {tolerance:g}.")
