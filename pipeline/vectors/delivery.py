"""Bringing finished vectors from the device to the host, while the next batch runs.

The device narrows them and checks that they are finite. On CUDA another thread waits for the copy
and writes it, so the thread that feeds the device never waits for either.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.runtime.cuda import HostCopy, is_cuda
from pipeline.vectors.receipts import narrow
from pipeline.vectors.stored import View

# Takes a view, the index of a layer among the view's, some output rows, and their vectors.
Write = Callable[[View, int, NDArray, NDArray], None]

# The host may queue this many batches beyond the one that is being written.
_BATCHES_AHEAD = 2


class Block(NamedTuple):
    """Some finished rows of one view, on the device."""

    view: View
    rows: NDArray[np.int64]
    vectors: Tensor
    """In float32, of the shape (layers, rows, width)."""


class NotFinite(ArithmeticError):
    """A vector has NaN or infinity."""


class Delivery:
    """A context that hands blocks to `write`, and ends once all are written.

    Args:
        device: Where the blocks lie.
        dtype: The type in which `write` gets them, unless a row would overflow it.
        write: Is called for one layer at a time, in the order of the blocks.
    """

    def __init__(self, device: torch.device, dtype: str, write: Write) -> None:
        self._dtype = dtype
        self._write = write
        # On a CPU a second thread would only take time from the model's.
        self._writer = ThreadPoolExecutor(1) if is_cuda(device) else None
        self._unwritten: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            if not error:
                self._wait_until(0)
        finally:
            if self._writer:
                self._writer.shutdown(cancel_futures=True)

    def send(self, blocks: Sequence[Block], first_row: int) -> None:
        """Starts one batch's blocks on their way. This waits only if writing has fallen behind.

        Args:
            blocks: There may be none.
            first_row: The output row that their row 0 stands for.
        """
        if not blocks:
            return
        blocks = [block._replace(rows=first_row + block.rows) for block in blocks]
        copies = [HostCopy(narrow_and_check(block.vectors, self._dtype)) for block in blocks]
        if not self._writer:
            self._receive(blocks, copies)
            return
        self._unwritten.append(self._writer.submit(self._receive, blocks, copies))
        self._wait_until(_BATCHES_AHEAD)

    def _wait_until(self, batches_left: int) -> None:
        """Waits for the writer, and raises any error that it has met."""
        while len(self._unwritten) > batches_left:
            self._unwritten.popleft().result()

    def _receive(self, blocks: Sequence[Block], copies: Sequence[HostCopy]) -> None:
        """Writes a batch's blocks once their copies have arrived."""
        for block, copy in zip(blocks, copies, strict=True):
            stack, is_finite = copy.wait()
            for index, vectors in enumerate(stack):
                if not is_finite[index]:
                    vectors = self._fetch_wide(block.vectors[index])
                self._write(block.view, index, block.rows, vectors)

    def _fetch_wide(self, vectors: Tensor) -> NDArray:
        """Copies a layer again in float32, after some row has overflowed the narrow type."""
        wide = vectors.cpu().numpy()
        if not np.isfinite(wide).all():
            raise NotFinite
        return narrow(wide, self._dtype)


def narrow_and_check(stack: Tensor, dtype: str) -> list[Tensor]:
    """Returns a stack (layers, rows, width) in `dtype`, and whether each layer is finite there."""
    by_layer = stack.flatten(1)
    # NaN survives both of these, and then fails the comparison.
    peaks = torch.maximum(by_layer.amax(1), -by_layer.amin(1))
    return [stack.to(getattr(torch, dtype)), peaks <= float(np.finfo(dtype).max)]
