"""Small independent pieces of work, one to a core.

That is faster than dividing each among the cores. It also gives a piece the same bits whatever
runs beside it, so that it can be kept and reused.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch

from pipeline.runtime.forking import can_fork, forked, in_order

A = TypeVar("A")
T = TypeVar("T")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def on_cores(
    work: Callable[[A], T], items: Sequence[A], most: int, fork: bool = False
) -> Iterator[T]:
    """As `map`, with up to `most` at a time. Each has the same share of torch's threads.

    `fork` is for work made of many short calls, which threads would take turns at.
    """
    share = max(1, torch.get_num_threads() // most)
    workers = min(len(items), torch.get_num_threads() // share, most)
    with torch_threads(share):
        if workers <= 1:
            yield from map(work, items)
        # After a fork, neither OpenMP's threads nor those of autograd on a GPU can be used.
        elif fork and share == 1 and can_fork() and not torch.accelerator.is_available():
            yield from forked(work, items, workers)
        else:
            pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(share,))
            yield from in_order(pool, work, items, 2 * workers)


class cached(Generic[T]):
    """As `functools.cached_property`, which in Python 3.11 lets one thread compute at a time."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
