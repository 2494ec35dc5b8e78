"""A task's layers across the cores of a CPU."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from pipeline.runtime.cores import on_cores
from pipeline.store.cache import Cache

A = TypeVar("A")
T = TypeVar("T")
# The features that are at work at one time.
CPU_FLOATS = 80_000_000
# Below this, a layer's probes take less time than starting a process.
_WORTH_A_FORK = 20_000


def across_cores(
    work: Callable[[A, Cache], T], layers: Sequence[A], floats: int, kept: Cache, share: float = 1
) -> Iterator[T]:
    """As `map`. Each layer has this many `floats` of features."""

    def counted(layer: A) -> tuple[T, Counter[tuple[str, bool]]]:
        with denormals_flushed():
            return work(layer, own := kept.counted_apart()), own.tally

    at_once = max(1, int(share * CPU_FLOATS) // floats)
    for result, tally in on_cores(counted, layers, at_once, fork=floats >= _WORTH_A_FORK):
        kept.tally.update(tally)
        yield result


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Weights that decay toward zero would otherwise slow the processor many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
