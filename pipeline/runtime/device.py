"""Choosing the device, and living within its memory."""

import os
import shutil
import subprocess
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import torch

from pipeline.errors import InputError, is_out_of_memory, warn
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
    best = next(kind for kind, found in present.items() if found)
    device = torch.device(best if runtime.device == "auto" else runtime.device)
    if not present[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        why = device.type == "cuda" and not present["cuda"] and unusable_gpu()
        raise InputError(
            f"runtime.device: {why or f'this machine has no {runtime.device}.'} Try 'auto'."
        )
    _announce(device, best)
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu (threads: {torch.get_num_threads()})" if device.type == "cpu" else str(device)


@cache
def _announce(device: torch.device, best: str) -> None:
    """Once a process, as a run on the CPU would otherwise just look slow."""
    print(f"Device: {device_name(device)}.", file=sys.stderr)
    if device.type == "cpu" and best != "cpu":
        print(f"A {best} device is present, and `device: cpu` leaves it unused.", file=sys.stderr)
    elif device.type == "cpu" and (why := unusable_gpu()):
        warn(why)


def unusable_gpu() -> str | None:
    """Why torch finds no CUDA device, on a machine whose driver lists one."""
    if not shutil.which("nvidia-smi"):
        return None
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, errors="replace")
    if not listing.stdout.startswith("GPU"):
        return None
    if not torch.version.cuda:
        cause = f"torch {torch.__version__} is built without CUDA. Install a CUDA build"
    elif "CUDA_VISIBLE_DEVICES" in os.environ:
        cause = "torch sees none. Check CUDA_VISIBLE_DEVICES and the driver"
    else:
        cause = f"torch cannot use it. Check that the driver supports CUDA {torch.version.cuda}"
    return f"This machine has an NVIDIA GPU, but {cause}."


def product_rate(device: torch.device, dtype: torch.dtype = torch.float32) -> float:
    """Operations a second in bare matrix products, at sizes that fill the device."""
    rows, inner, columns = (1024, 768, 3072) if device.type == "cpu" else (8192, 4096, 8192)
    a, b = (torch.randn(n, inner, device=device).to(dtype) for n in (rows, columns))
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        (a @ b.T)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * rows * inner * columns / min(seconds)


def float64_device(device: torch.device) -> torch.device:
    """MPS has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def indices_on(device: torch.device, values: Any) -> torch.Tensor:
    """On CUDA the copy overlaps the work already queued."""
    tensor = torch.as_tensor(values, dtype=torch.long)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def within_memory(
    compute: Callable[[torch.device, float], T], device: torch.device, title: str
) -> T:
    """`compute(device, share)` holds that share of what it would like to at a time.

    Each time it runs out of memory the share shrinks, and at last it goes to the CPU.
    """
    tries = [(device, share) for share in (1, 1 / 4, 0)]
    if device.type != "cpu":
        tries.append((torch.device("cpu"), 1))
    for (place, share), following in zip(tries, [*tries[1:], None], strict=True):
        try:
            return compute(place, share)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if following:
            way = "with fewer layers at a time" if following[0] == place else "on the CPU"
            print(f"Out of memory: {title} go on {way}.", file=sys.stderr)
    raise InputError(
        f"One layer is too much for {title} in this machine's memory. Use fewer examples "
        "(`tasks.max_examples`, `words.max_words`, `similarity.max_rows`)."
    )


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
