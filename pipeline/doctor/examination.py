"""Runs the checks and the timings on each device, and prints what they show."""

import io
from contextlib import redirect_stderr
from typing import NamedTuple

import numpy as np
import torch
import transformers
from accelerate.state import AcceleratorState
from numpy.typing import NDArray

from pipeline.doctor.checks import CHECKS, Check, Setup
from pipeline.doctor.speed import speeds
from pipeline.models.card import library_versions
from pipeline.runtime.device import choose_device, device_name
from pipeline.runtime.settings import RuntimeSettings

_REFERENCE = Setup(RuntimeSettings(device="cpu", fast_paths=False))
# A fallback gives the right answer, but it shows that the device did not do what was meant.
_SIGNS_OF_A_FALLBACK = ("runs plainly", "Out of memory")


class _Outcome(NamedTuple):
    """Whether a check passed, and one line that says why."""

    passed: bool
    finding: str


def examine(device: str, timed: bool) -> bool:
    """Check a device, or every GPU for `auto`, and return whether every check passed."""
    transformers.logging.disable_progress_bar()
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    failures = 0
    for name in _devices_to_check(device):
        runtime = RuntimeSettings(device=name)
        print(f"\n{device_name(torch.device(name))}, against plain float32 passes on the CPU:")
        for check in CHECKS:
            outcome = _run_check(check, runtime)
            if not outcome.passed:
                failures += 1
            verdict = "ok" if outcome.passed else "FAILED"
            print(f"  {verdict:8}{check.title:34}{outcome.finding}", flush=True)
        if timed:
            _print_speeds(runtime)
    print(f"\n{failures} checks failed." if failures else "\nAll checks passed.")
    return not failures


def _devices_to_check(device: str) -> list[str]:
    chosen_device = choose_device(RuntimeSettings.parse({"device": device}))
    if device == "auto" and chosen_device.type == "cuda":
        return [f"cuda:{gpu}" for gpu in range(torch.cuda.device_count())]
    return [str(chosen_device)]


def _print_speeds(runtime: RuntimeSettings) -> None:
    print("Embedding, with copies and writing:", flush=True)
    for speed in speeds(runtime):
        print(
            f"  {speed.title:46}{speed.tokens_per_second:10,.0f} tokens/s, "
            f"{speed.share:4.0%} of the measured {speed.rate / 1e9:,.0f} GFLOP/s"
        )


def _run_check(check: Check, runtime: RuntimeSettings) -> _Outcome:
    """Compare a check's answer under a runtime with its answer from plain passes on the CPU."""
    messages = io.StringIO()
    try:
        with redirect_stderr(messages):
            expected = _compute_answer(check, _REFERENCE)
            actual = _compute_answer(check, Setup(runtime, check.precision))
    except Exception as error:
        # Whatever a device raises is the finding, and the other checks still matter.
        first_line = str(error).strip().partition("\n")[0]
        return _Outcome(False, f"{type(error).__name__}: {first_line}")
    for line in messages.getvalue().splitlines():
        if any(sign in line for sign in _SIGNS_OF_A_FALLBACK):
            return _Outcome(False, line)
    relative_error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    finding = f"error {relative_error:.1e}, at most {check.tolerance:.0e}"
    return _Outcome(bool(relative_error <= check.tolerance), finding)


def _compute_answer(check: Check, setup: Setup) -> NDArray:
    # accelerate keeps the first device that a process trains on, and only a private method makes
    # it forget. In a release without that method, the checks other than fine-tuning still hold.
    forget_device = getattr(AcceleratorState, "_reset_state", None)
    if forget_device:
        forget_device(reset_partial_state=True)
    return check.compute(setup)
