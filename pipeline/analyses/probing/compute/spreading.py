"""Spreading a task's layers across the cores of a CPU."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from pipeline.runtime.cores import map_on_cores
from pipeline.store.cache import Cache

T = TypeVar("T")
# How many numbers the features that are being worked on may hold, over all cores.
CPU_FLOATS = 80_000_000
# With fewer numbers than this, a layer's probes take less time than starting a process.
_MIN_FLOATS_TO_FORK = 20_000


def across_cores(
    work: Callable[[int, Cache], T],
    layers: Sequence[int],
    floats: int,
    cache: Cache,
    share: float = 1,
) -> Iterator[T]:
    """Yield `work(layer, cache)` for each layer in order, computing several at a time.

    Args:
        work: It may run in another process.
        layers: The layers' numbers.
        floats: How many numbers one layer's features hold.
        cache: Its tally gains what each layer reused and computed.
        share: The share of the usual memory that may be used.
    """

    def work_and_count(layer: int) -> tuple[T, Counter[tuple[str, bool]]]:
        """Return the tally too, since another process cannot add to ours."""
        layer_cache = cache.with_empty_tally()
        with denormals_flushed():
            return work(layer, layer_cache), layer_cache.tally

    layers_at_once = max(1, int(share * CPU_FLOATS) // floats)
    fork = floats >= _MIN_FLOATS_TO_FORK
    for result, tally in map_on_cores(work_and_count, layers, layers_at_once, fork=fork):
        cache.tally.update(tally)
        yield result


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Treat denormal numbers as zero. Weights that decay would slow the processor many times."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
