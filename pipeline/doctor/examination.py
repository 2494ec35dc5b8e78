"""Runs the checks and the timings on each device, and prints them."""

import io
from contextlib import redirect_stderr

import numpy as np
import torch
import transformers
from accelerate.state import AcceleratorState
from numpy.typing import NDArray

from pipeline.doctor.checks import CHECKS, Check, Setting
from pipeline.doctor.speed import speeds
from pipeline.models.card import library_versions
from pipeline.runtime.device import choose_device, device_name
from pipeline.runtime.settings import RuntimeSettings

_PLAIN = Setting(RuntimeSettings(device="cpu", fast_paths=False))
_NOT_AS_MEANT = ("runs plainly", "Out of memory")


def examine(device: str, timed: bool) -> bool:
    """Whether every check passed."""
    transformers.logging.disable_progress_bar()
    print(", ".join(" ".join(entry) for entry in library_versions().items()))
    best = choose_device(RuntimeSettings.parse({"device": device}))
    names = [str(best)]
    if device == "auto" and best.type == "cuda":
        names = [f"cuda:{gpu}" for gpu in range(torch.cuda.device_count())]
    failures = 0
    for name in names:
        runtime = RuntimeSettings(device=name)
        print(f"\n{device_name(torch.device(name))}, against plain float32 passes on the CPU:")
        for check in CHECKS:
            passed, finding = _checked(check, runtime)
            failures += not passed
            print(f"  {'ok' if passed else 'FAILED':8}{check.title:34}{finding}", flush=True)
        if timed:
            print("Embedding, with copies and writing:", flush=True)
            for title, tokens, share, rate in speeds(runtime):
                print(
                    f"  {title:46}{tokens:10,.0f} tokens/s, {share:4.0%} of the measured "
                    f"{rate / 1e9:,.0f} GFLOP/s"
                )
    print(f"\n{failures} checks failed." if failures else "\nAll checks passed.")
    return not failures


def _checked(check: Check, runtime: RuntimeSettings) -> tuple[bool, str]:
    said = io.StringIO()
    try:
        with redirect_stderr(said):
            right = _answer(check, _PLAIN)
            found = _answer(check, Setting(runtime, check.precision))
    except Exception as error:
        # Whatever a device raises is the finding, and the other checks still matter.
        return False, f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    for line in said.getvalue().splitlines():
        if any(sign in line for sign in _NOT_AS_MEANT):
            return False, line
    difference = np.linalg.norm(found - right) / np.linalg.norm(right)
    finding = f"error {difference:.1e}, at most {check.tolerance:.0e}"
    return bool(difference <= check.tolerance), finding


def _answer(check: Check, setting: Setting) -> NDArray:
    # accelerate keeps the first device that a process trains on.
    AcceleratorState._reset_state(reset_partial_state=True)
    return check.compute(setting)
