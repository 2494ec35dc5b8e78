"""Running work in forked processes, for Python code that threads would only take turns at.

A forked worker inherits the function and all that it refers to, so none of that is pickled. Only
the items and the results travel between the processes.
"""

import multiprocessing
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

A = TypeVar("A")
T = TypeVar("T")
# Set only within a worker.
_work: Callable[[Any], Any]


def can_fork() -> bool:
    """Says whether forking is safe. It is not on macOS, nor in the threads of a Dask worker."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_daemon = multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_main_thread and not is_daemon


def map_in_order(
    pool: Executor, work: Callable[[A], T], items: Iterable[A], ahead: int
) -> Iterator[T]:
    """Does as `pool.map`, with at most `ahead` results waiting, and then shuts the pool down."""
    running: deque[Future[T]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_forked(
    work: Callable[[A], T], items: Iterable[A], workers: int, ahead: int = 0
) -> Iterator[T]:
    """Yields `work(item)` for each item in order, computed in forked processes.

    Args:
        work: Need not be picklable, though its results must be.
        items: What to work on.
        workers: How many processes to start.
        ahead: How many results may wait in memory. By default, two for each worker.

    Raises:
        MemoryError: If a worker is killed, since that is nearly always why.
    """
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=(work,))
    try:
        results = map_in_order(pool, _work_and_pickle, items, ahead or 2 * workers)
        yield from map(pickle.loads, results)
    except BrokenProcessPool:
        raise MemoryError("A worker was killed, most likely for want of memory.") from None


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Ends this worker when its stage ends. A killed stage must not leave its lock with workers."""
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _work_and_pickle(item: object) -> bytes:
    # The pool's own pickler would put tensors in shared memory, which containers have little of.
    return pickle.dumps(_work(item))
