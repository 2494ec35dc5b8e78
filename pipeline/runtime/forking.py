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
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

A = TypeVar("A")
T = TypeVar("T")
_KILLED = "A worker was killed, most likely for want of memory."
_BACKGROUND_NICENESS = 5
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
    pool = _forked_pool(work, workers)
    try:
        results = map_in_order(pool, _work_and_pickle, items, ahead or 2 * workers)
        yield from map(pickle.loads, results)
    except BrokenProcessPool:
        raise MemoryError(_KILLED) from None


@contextmanager
def started_in_background(
    work: Callable[[A], T], items: Iterable[A], workers: int
) -> Iterator[dict[A, Callable[[], T]]]:
    """Starts `work(item)` for each item, in forked processes that yield to all other work.

    Yields:
        By item, a function that waits for its result. It raises what `map_forked` would.
    """

    def result_of(future: Future[bytes]) -> Any:
        try:
            return pickle.loads(future.result())
        except BrokenProcessPool:
            raise MemoryError(_KILLED) from None

    others = set(multiprocessing.active_children())
    pool = _forked_pool(work, workers, _BACKGROUND_NICENESS)
    try:
        yield {item: partial(result_of, pool.submit(_work_and_pickle, item)) for item in items}
    finally:
        # Nobody will ask for what is still running, and an error must not wait for it.
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def _forked_pool(work: Callable[[Any], Any], workers: int, niceness: int = 0) -> Executor:
    context = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(workers, context, _start_worker, initargs=(work, niceness))


def _start_worker(work: Callable[[Any], Any], niceness: int) -> None:
    global _work
    _work = work
    os.nice(niceness)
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
