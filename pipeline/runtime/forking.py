"""Work in forked processes, for Python code that threads would only take turns at."""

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
_work: Callable[[Any], Any]


def can_fork() -> bool:
    """It is unsafe on macOS, and in a cluster's worker, which runs its jobs in threads."""
    in_main = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and in_main and not multiprocessing.current_process().daemon


def in_order(pool: Executor, work: Callable[[A], T], items: Iterable[A], ahead: int) -> Iterator[T]:
    """As `pool.map`, with few results waiting in memory."""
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


def forked(work: Callable[[A], T], items: Iterable[A], workers: int, ahead: int = 0) -> Iterator[T]:
    """As `map`. `work` and all that it refers to are inherited, and only its results are sent."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work,))
    try:
        yield from map(pickle.loads, in_order(pool, _call, items, ahead or 2 * workers))
    except BrokenProcessPool:
        raise MemoryError("A worker was killed, most likely for want of memory.") from None


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed stage must not leave workers that hold its lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(item: object) -> bytes:
    # The pool's own pickler would put tensors in shared memory, which containers have little of.
    return pickle.dumps(_work(item))
