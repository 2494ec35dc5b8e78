"""What keeps a CUDA device busy: copies that the host does not wait for, and TF32 products.

A call on CUDA only queues its work, so the host can prepare the next batch meanwhile. Reading a
value, or copying from or to ordinary memory, makes the host wait until the queue is empty. Copies
through pinned memory do not.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

# The tests and benchmarks add the CPU, to run this path without a GPU.
CUDA_TYPES = {"cuda"}


def is_cuda(device: torch.device) -> bool:
    """Tells whether a device takes the code path for CUDA."""
    return device.type in CUDA_TYPES


def indices_on(device: torch.device, values: Any, dtype: type = np.int64) -> Tensor:
    """Copies integers to a device. On CUDA the copy overlaps the work that is already queued."""
    tensor = torch.from_numpy(np.array(values, dtype))
    if is_cuda(device):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class HostCopy:
    """Copies of some tensors of one device, which may still be on their way to the host."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        device = tensors[0].device
        self._arrival = None
        if not is_cuda(device):
            self._copies = [tensor.cpu() for tensor in tensors]
            return
        # torch gives a copy that does not block its own pinned memory.
        self._copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        # A blocking event lets the thread that waits for it sleep, and not spin.
        self._arrival = torch.cuda.Event(blocking=True)
        self._arrival.record(torch.cuda.current_stream(device))

    def wait(self) -> list[np.ndarray]:
        """Returns the copies once they have arrived. Work that was queued later goes on."""
        if self._arrival:
            self._arrival.synchronize()
        return [copy.numpy() for copy in self._copies]


@contextmanager
def tf32_products(device: torch.device, allowed: bool) -> Iterator[None]:
    """Allows or forbids TF32 in a CUDA device's products and convolutions, inside the context.

    TF32 rounds each factor to the 10 bits that float16 has, and sums in float32.
    """
    if not is_cuda(device):
        yield
        return
    # torch's own default allows it in convolutions, and a user may have allowed it in products.
    backends: Any = torch.backends
    kinds = [backends.cuda.matmul, backends.cudnn.conv]
    before = [kind.fp32_precision for kind in kinds]
    for kind in kinds:
        kind.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        for kind, precision in zip(kinds, before, strict=True):
            kind.fp32_precision = precision


def is_ampere_or_later(device: torch.device) -> bool:
    """Tells whether a device has TF32 and flash attention, which both came with Ampere."""
    return is_cuda(device) and torch.cuda.get_device_capability(device) >= (8, 0)
