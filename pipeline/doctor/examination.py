"""Runs the checks and the timings on each device, and prints what they show."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import transformers
from accelerate.state import AcceleratorState
from numpy.typing import NDArray

from pipeline.doctor.checks import CHECKS, Check, Setup
from pipeline.doctor.small_study import run_small_study
from pipeline.doctor.speed import Speed, speeds
from pipeline.models.card import library_versions
from pipeline.runtime.device import choose_device, device_name
from pipeline.runtime.settings import RuntimeSettings

_REFERENCE = Setup(RuntimeSettings(device="cpu", fast_paths=False))
# A fallback gives the right answer, but it shows that the device did not do what was meant.
_SIGNS_OF_A_FALLBACK = ("runs plainly", "Out of memory", "TF32 would blur")
# Both sides round to bfloat16 in every one of up to 32 blocks, each in its own way.
_TOLERANCE_OF_A_TIMING = 0.1
_LAST_LINES = 15


class _Outcome(NamedTuple):
    """Whether a check passed, and one line that says why."""

    passed: bool
    finding: str


def examine(device: str, timed: bool, with_study: bool) -> bool:
    """Check a device, or every GPU for `auto`, and return whether every check passed.

    The timings and the small study take minutes, so they run on the first device alone.
    """
    transformers.logging.disable_progress_bar()
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    devices = _devices_to_check(device)
    outcomes = []
    for name in devices:
        print(f"\n{device_name(torch.device(name))}, against plain float32 passes on the CPU:")
        for check in CHECKS:
            outcome = _attempt(partial(_run_check, check, RuntimeSettings(device=name)))
            outcomes.append(_show(check.title, outcome))
    if with_study:
        print("\nA small study, by `dvc repro`:", flush=True)
        outcomes.append(_show("every stage", _attempt(partial(_run_study, devices[0]))))
    if timed:
        print("\nThe `embed` stage, loading aside:", flush=True)
        for title, measure in speeds(RuntimeSettings(device=devices[0])):
            outcomes.append(_show(title, _attempt(partial(_time, measure))))
    failures = sum(not outcome.passed for outcome in outcomes)
    print(f"\n{failures} checks failed." if failures else "\nAll checks passed.")
    return not failures


def _devices_to_check(device: str) -> list[str]:
    chosen_device = choose_device(RuntimeSettings.parse({"device": device}))
    if device == "auto" and chosen_device.type == "cuda":
        return [f"cuda:{gpu}" for gpu in range(torch.cuda.device_count())]
    return [str(chosen_device)]


def _show(title: str, outcome: _Outcome) -> _Outcome:
    """Print an outcome, and return it."""
    verdict = "ok" if outcome.passed else "FAILED"
    print(f"  {verdict:8}{title:34} {outcome.finding}", flush=True)
    return outcome


def _attempt(run: Callable[[], _Outcome]) -> _Outcome:
    """Run one check, which fails if it raises an error or gives up a fast path."""
    messages = io.StringIO()
    try:
        with redirect_stderr(messages):
            outcome = run()
    except Exception as error:
        # Whatever a device raises is the finding, and the other checks still matter.
        first_line = str(error).strip().partition("\n")[0]
        return _Outcome(False, f"{type(error).__name__}: {first_line}")
    for line in messages.getvalue().splitlines():
        if any(sign in line for sign in _SIGNS_OF_A_FALLBACK):
            return _Outcome(False, line)
    return outcome


def _run_check(check: Check, runtime: RuntimeSettings) -> _Outcome:
    """Compare a check's answer under a runtime with its answer from plain passes on the CPU."""
    expected = _compute_answer(check, _REFERENCE)
    actual = _compute_answer(check, Setup(runtime, check.precision, check.tf32))
    relative_error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    finding = f"error {relative_error:.1e}, at most {check.tolerance:.0e}"
    return _Outcome(bool(relative_error <= check.tolerance), finding)


def _run_study(device: str) -> _Outcome:
    run = run_small_study(device)
    print(run.output, file=sys.stderr)
    if run.succeeded:
        return _Outcome(True, f"{len(run.stages)} stages ran")
    return _Outcome(False, "\n".join(["It ended with:", *run.output.splitlines()[-_LAST_LINES:]]))


def _time(measure: Callable[[], Speed]) -> _Outcome:
    """Describe one timing. It fails on wrong vectors, and never on time."""
    speed = measure()
    finding = (
        f"{speed.tokens_per_second:,.0f} tokens/s on {speed.sentences:,} sentences "
        f"and {speed.blocks} blocks, "
        f"{speed.share:.0%} of the measured {speed.rate / 1e9:,.0f} GFLOP/s, "
        f"{speed.against_peer:.2f}× transformers in sorted batches, error {speed.error:.0e}"
    )
    return _Outcome(speed.error <= _TOLERANCE_OF_A_TIMING, finding)


def _compute_answer(check: Check, setup: Setup) -> NDArray:
    # accelerate keeps the first device that a process trains on, and only a private method makes
    # it forget. In a release without that method, the checks other than fine-tuning still hold.
    forget_device = getattr(AcceleratorState, "_reset_state", None)
    if forget_device:
        forget_device(reset_partial_state=True)
    return check.compute(setup)
