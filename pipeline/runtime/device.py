"""Choosing the device, and living within its memory.

Work that runs out of memory does not fail at once. Forward passes go on with smaller batches
(`TokenBudget`), and probes and similarity with fewer layers at a time (`within_memory`).
"""

import os
import shutil
import subprocess
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from math import ceil
from typing import NamedTuple, TypeVar

import torch

from pipeline.errors import InputError, is_out_of_memory, warn
from pipeline.runtime.cuda import is_cuda
from pipeline.runtime.progress import print_above_bar, share_of_work
from pipeline.runtime.settings import RuntimeSettings

T = TypeVar("T")

_CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16_384
_TIMED_PRODUCTS = 8


def choose_device(runtime: RuntimeSettings) -> torch.device:
    """Returns the device that `runtime` asks for, and sets torch's threads if it names a number.

    Raises:
        InputError: If this machine has no such device.
    """
    if runtime.threads:
        torch.set_num_threads(runtime.threads)
    # In the order in which `auto` prefers them.
    is_available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    best_type = next(kind for kind in is_available if is_available[kind])
    device = torch.device(best_type if runtime.device == "auto" else runtime.device)
    has_index = not device.index or device.index < torch.cuda.device_count()
    if not is_available[device.type] or not has_index:
        cause = f"this machine has no {runtime.device}."
        if device.type == "cuda" and not is_available["cuda"]:
            cause = _why_gpu_is_unusable() or cause
        raise InputError(f"runtime.device: {cause} Try 'auto'.")
    _announce(device, best_type)
    return device


def is_gpu(device: torch.device) -> bool:
    """Tells whether a device takes the batches and the shards of a GPU."""
    return is_cuda(device) or device.type == "mps"


def expects_gpu(runtime: RuntimeSettings) -> bool:
    """Tells whether jobs will run on a GPU, without asking a cluster's workers."""
    if runtime.device != "auto":
        return is_gpu(torch.device(runtime.device))
    if runtime.cluster == "slurm":
        return "gpu" in str(runtime.slurm).lower()
    return torch.cuda.is_available() or torch.backends.mps.is_available()


def device_name(device: torch.device) -> str:
    """Describes a device, with a GPU's model or a CPU's threads."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    if device.type == "cpu":
        return f"cpu (threads: {torch.get_num_threads()})"
    return str(device)


@cache
def _announce(device: torch.device, best_type: str) -> None:
    """Prints the device once a process, as a run on the CPU would otherwise just look slow."""
    print_above_bar(f"Device: {device_name(device)}.")
    if device.type != "cpu":
        return
    if best_type != "cpu":
        message = f"A {best_type} device is present, and `device: cpu` leaves it unused."
        print(message, file=sys.stderr)
        return
    cause = _why_gpu_is_unusable()
    if cause:
        warn(cause)


def _why_gpu_is_unusable() -> str | None:
    """Explains why torch finds no CUDA device, if the machine's driver lists one."""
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
    """Measures operations a second in bare matrix products, at sizes that fill the device."""
    rows, inner, columns = (1024, 768, 3072) if device.type == "cpu" else (8192, 4096, 8192)
    inputs = torch.randn(rows, inner, device=device).to(dtype)
    weights = torch.randn(columns, inner, device=device).to(dtype)
    seconds = []
    for _ in range(_TIMED_PRODUCTS):
        start = time.perf_counter()
        # Reading a value waits for the GPU to finish.
        (inputs @ weights.T)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * rows * inner * columns / min(seconds)


def float64_device(device: torch.device) -> torch.device:
    """Returns the device for work in float64, which MPS lacks."""
    return torch.device("cpu") if device.type == "mps" else device


class _Attempt(NamedTuple):
    """One way for `within_memory` to run its work."""

    device: torch.device
    memory_share: float


def within_memory(
    compute: Callable[[torch.device, float], T], device: torch.device, title: str
) -> T:
    """Runs work again with less at a time whenever it runs out of memory, and at last on the CPU.

    Args:
        compute: Is given a device, and the share of its usual memory that it may use. A share of
            0 asks for the least that it can do with.
        device: The first to try.
        title: What messages call the work, in the plural.

    Raises:
        InputError: If even the last attempt runs out of memory.
    """
    attempts = [_Attempt(device, 1), _Attempt(device, 1 / 4), _Attempt(device, 0)]
    if device.type != "cpu":
        attempts.append(_Attempt(torch.device("cpu"), 1))
    for number, attempt in enumerate(attempts):
        if number > 0:
            way = "with fewer layers at a time" if attempt.device == device else "on the CPU"
            print(f"Out of memory: {title} go on {way}.", file=sys.stderr)
        try:
            return compute(attempt.device, attempt.memory_share)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
    raise InputError(
        f"One layer is too much for {title} in this machine's memory. Use fewer examples "
        "(`tasks.max_examples`, `words.max_words`, `similarity.max_rows`)."
    )


class TokenBudget:
    """How many tokens a batch may have. It is halved for good whenever memory runs out."""

    def __init__(self, runtime: RuntimeSettings, device: torch.device) -> None:
        self.is_for_gpu = is_gpu(device)
        default = GPU_BATCH_TOKENS if self.is_for_gpu else _CPU_BATCH_TOKENS
        self.tokens = runtime.batch_tokens or default

    def map(
        self,
        compute: Callable[[slice], T],
        lengths: Sequence[int],
        most: int | None = None,
        share: float = 1,
    ) -> Iterator[T]:
        """Yields `compute(batch)` for consecutive batches of sequences with these lengths.

        Args:
            compute: Is given a slice of the sequences.
            lengths: Their tokens.
            most: A further limit on a batch's tokens, for this call alone.
            share: Which share of the surrounding work these sequences are, for a progress bar.

        Raises:
            InputError: If one sequence alone does not fit in memory.
        """
        tokens_before = [0, *accumulate(lengths)]
        start = 0
        while start < len(lengths):
            stop = _batch_end(tokens_before, start, min(self.tokens, most or self.tokens))
            tokens = tokens_before[stop] - tokens_before[start]
            try:
                with share_of_work(share * tokens, tokens_before[-1]):
                    result = compute(slice(start, stop))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if stop == start + 1:
                    raise InputError(
                        f"One sequence of {tokens} tokens does not fit in the device's memory."
                    ) from None
                self.tokens = tokens // 2
                print_above_bar(f"Out of memory: going on with {self.tokens} tokens a batch.")
                continue
            start = stop
            yield result


def _batch_end(tokens_before: list[int], start: int, most_tokens: int) -> int:
    """Returns where the batch from `start` ends, so that all that remain are nearly even."""
    tokens_left = tokens_before[-1] - tokens_before[start]
    batches_left = ceil(tokens_left / most_tokens)
    even_end = bisect_left(tokens_before, tokens_before[start] + tokens_left / batches_left)
    latest_end = bisect_right(tokens_before, tokens_before[start] + most_tokens) - 1
    return max(start + 1, min(even_end, latest_end))
