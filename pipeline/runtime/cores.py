"""Running small independent pieces of work, one to a core.

That is faster than dividing each among the cores. It also gives a piece the same bits whatever
runs beside it, so that it can be cached and reused.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch

from pipeline.runtime.forking import can_fork, map_forked, map_in_order

A = TypeVar("A")
T = TypeVar("T")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Lets torch use this many threads within the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def map_on_cores(
    work: Callable[[A], T], items: Sequence[A], most: int, fork: bool = False
) -> Iterator[T]:
    """Yields `work(item)` for each item in order, computing several at a time.

    Args:
        work: Gets the same number of torch's threads, however many items there are.
        items: What to work on.
        most: How many may be at work at once, as memory allows.
        fork: Whether to prefer processes. That suits work made of many short calls, which threads
            would take turns at.
    """
    threads = torch.get_num_threads()
    threads_each = max(1, threads // most)
    workers = min(len(items), threads // threads_each, most)
    with torch_threads(threads_each):
        if workers <= 1:
            yield from map(work, items)
        # After a fork, neither OpenMP's threads nor those of autograd on a GPU can be used.
        elif fork and threads_each == 1 and can_fork() and not torch.accelerator.is_available():
            yield from map_forked(work, items, workers)
        else:
            pool = ThreadPoolExecutor(
                workers, initializer=torch.set_num_threads, initargs=(threads_each,)
            )
            yield from map_in_order(pool, work, items, ahead=2 * workers)


class unlocked_cached_property(Generic[T]):
    """A `functools.cached_property` without the lock.

    In Python 3.11 that lock lets only one thread compute at a time, even for different objects.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        """Computes the value, and stores it on the instance, where later lookups find it first."""
        value = self._compute(instance)
        vars(instance)[self._compute.__name__] = value
        return value
