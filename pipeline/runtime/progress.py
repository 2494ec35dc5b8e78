"""Progress bars that stay readable in a log file, and sizes in bytes for people to read.

A shard may take minutes, so a bar also moves within one. Whoever owns the bar says with `counted`
what a piece of work is worth. The loops inside it know nothing of the bar: each says with
`share_of_work` or `advance_work` which share of its caller's work a step is. Outside `counted`,
as in a notebook or on a cluster's worker, those two do nothing. All is counted on the host, so no
bar ever waits for a device.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

# From this total on, a count is written as in 74.1k.
_ABBREVIATED_TOTAL = 10_000
# Shares that add up to a whole unit may fall short of it by rounding.
_ROUNDING = 1e-6


def byte_size(count: float) -> str:
    """Formats bytes with three digits and the unit that suits them, such as 1.25MB."""
    return str(tqdm.format_sizeof(count, "B"))


def progress(title: str, total: int, unit: str, done: int = 0, delay: float = 0) -> Any:
    """Returns a tqdm bar with the time left. In a log file it prints only twice a minute.

    Args:
        title: What stands before the bar.
        total: The count at which the work is finished.
        unit: What is counted, in the singular. Without one, only the percentage is shown.
        done: The count to start from. It has no part in the estimate of the time left.
        delay: Work that takes fewer seconds than this shows no bar.
    """
    count = f"{{n_fmt}}/{{total_fmt}} {unit}s " if unit else ""
    return tqdm(
        # DVC has just printed the stage's whole name, which would push the time off the line.
        desc=re.sub(r"@\S+", "", title),
        total=total,
        initial=done,
        bar_format="{l_bar}{bar}| " + count + "[{elapsed}, {remaining} left]",
        unit_scale=total >= _ABBREVIATED_TOTAL,
        # tqdm would otherwise wait for as large a step as the last one before it draws again.
        miniters=1,
        # Batches differ in speed, so the time left rests on many of them.
        smoothing=0.05,
        mininterval=0.1 if sys.stderr.isatty() else 30,
        maxinterval=60,
        delay=delay,
    )


def print_above_bar(message: str) -> None:
    """Prints a line to standard error, without breaking up a bar that is being shown."""
    tqdm.write(message, file=sys.stderr)


@dataclass
class _Piece:
    """A piece of work, as a stretch of a bar in the bar's own units."""

    bar: Any
    start: float
    size: float
    done: float = 0

    def advance(self, share: float) -> None:
        """Counts a share of this piece as done. The bar never moves back, or beyond the piece."""
        self.done = min(self.size, self.done + share * self.size)
        step = int(self.start + self.done + _ROUNDING) - self.bar.n
        if step > 0:
            self.bar.update(step)


_CURRENT_PIECE: ContextVar[_Piece | None] = ContextVar("current_piece", default=None)


@contextmanager
def _working_on(piece: _Piece) -> Iterator[None]:
    token = _CURRENT_PIECE.set(piece)
    try:
        yield
    finally:
        _CURRENT_PIECE.reset(token)


@contextmanager
def counted(bar: Any, size: int) -> Iterator[None]:
    """Counts the work in this context as `size` of the bar's units."""
    piece = _Piece(bar, bar.n, size)
    with _working_on(piece):
        yield
    piece.advance(1)


@contextmanager
def share_of_work(part: float, whole: float = 1) -> Iterator[None]:
    """Counts the work in this context as `part / whole` of the work that surrounds it.

    Work that fails counts for nothing, so it can be tried again. A self-check takes a part of 0.
    """
    outer = _CURRENT_PIECE.get()
    if outer is None:
        yield
        return
    share = part / whole if whole else 0
    size = min(share * outer.size, outer.size - outer.done)
    with _working_on(_Piece(outer.bar, outer.start + outer.done, size)):
        yield
    outer.advance(share)


def advance_work(part: float, whole: float = 1) -> None:
    """Counts a further `part / whole` of the surrounding work as done."""
    piece = _CURRENT_PIECE.get()
    if piece and whole:
        piece.advance(part / whole)
