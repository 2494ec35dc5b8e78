"""Choosing the device, and living within its memory."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar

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


def indices_on(device: torch.device, values: Any) -> torch.Tensor:
    """On CUDA the copy overlaps the work already queued."""
    tensor = torch.as_tensor(values, dtype=torch.long)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: Exception) -> bool:
    return any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))


class TokenBudget:
    """Tokens a batch, halved for good whenever the device runs out of memory."""

    def __init__(self, runtime: RuntimeSettings, device: torch.device) -> None:
        self.tokens = runtime.batch_tokens or (1024 if device.type == "cpu" else 16_384)

    def map(self, compute: Callable[[slice], T], lengths: Sequence[int]) -> Iterator[T]:
        """Runs `compute` over nearly even slices of sequences with these lengths."""
        before, start = [0, *accumulate(lengths)], 0
        while start < len(lengths):
            left = before[-1] - before[start]
            even = bisect_left(before, before[start] + left / -(-left // self.tokens))
            most = bisect_right(before, before[start] + self.tokens) - 1
            stop = max(start + 1, min(even, most))
            try:
                result = compute(slice(start, stop))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                tokens = before[stop] - before[start]
                if stop == start + 1:
                    raise InputError(
                        f"One sequence of {tokens} tokens does not fit in the device's memory."
                    ) from None
                self.tokens = tokens // 2
                print(
                    f"Out of memory: going on with {self.tokens} tokens a batch.", file=sys.stderr
                )
                continue
            start = stop
            yield result
