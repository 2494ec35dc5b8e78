"""Choosing the device, and living within its memory."""

import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from pipeline.errors import InputError
from pipeline.runtime.settings import RuntimeSettings

T = TypeVar("T")


def choose_device(runtime: RuntimeSettings) -> torch.device:
    if runtime.threads:
        torch.set_num_threads(runtime.threads)
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if runtime.device == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    device = torch.device(runtime.device)
    if not present[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise InputError(f"runtime.device: this machine has no {runtime.device}. Try 'auto'.")
    return device


def float64_device(device: torch.device) -> torch.device:
    """MPS has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


class TokenBudget:
    """Tokens a batch, halved for good whenever the device runs out of memory."""

    def __init__(self, runtime: RuntimeSettings, device: torch.device) -> None:
        self.tokens = runtime.batch_tokens or (1024 if device.type == "cpu" else 16_384)

    def map(self, compute: Callable[[slice], T], count: int, length: int) -> Iterator[T]:
        """Runs `compute` over even slices of `count` sequences of `length` tokens."""
        start = 0
        while start < count:
            batches = -(-(count - start) // max(1, self.tokens // length))
            size = -(-(count - start) // batches)
            try:
                result = compute(slice(start, start + size))
            except RuntimeError as error:
                if not any(
                    sign in str(error) for sign in ("out of memory", "can't allocate memory")
                ):
                    raise
                if size == 1:
                    raise InputError(
                        f"One sequence of {length} tokens does not fit in the device's memory."
                    ) from None
                self.tokens = size * length // 2
                print(
                    f"Out of memory: going on with {self.tokens} tokens a batch.", file=sys.stderr
                )
                continue
            start += size
            yield result
