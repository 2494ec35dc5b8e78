"""Timing long runs by turns of a few seconds, so that a slow spell falls on them all alike."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from benchmarks.studies import environment

_TURN_SECONDS = 5


class _Run:
    def __init__(self, study: Path, command: Sequence[str]) -> None:
        self.study, self.command = study, command
        self.seconds: dict[str, float] = defaultdict(float)
        self.stage, self.output = "dvc", b""
        self.process: subprocess.Popen[bytes] | None = None

    def take_a_turn(self) -> bool:
        """Whether it has more to do."""
        now = time.perf_counter()
        end = now + _TURN_SECONDS
        self.signal(signal.SIGCONT)
        self.process = self.process or subprocess.Popen(
            self.command,
            cwd=self.study,
            env=environment() | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self.process.stdout
        while now < end:
            ready, _, _ = select.select([self.process.stdout], [], [], end - now)
            more = os.read(self.process.stdout.fileno(), 1 << 16) if ready else b""
            self.seconds[self.stage] += -now + (now := time.perf_counter())
            if ready and not more:
                if self.process.wait():
                    raise SystemExit(self.output[-3000:].decode(errors="replace"))
                return False
            self.output += more
            if found := re.search(rb"Running stage '(\w+)", more):
                self.stage = found[1].decode()
        self.signal(signal.SIGSTOP)
        return True

    def signal(self, number: int) -> None:
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, number)


def in_turns(*studies: Path, command: Sequence[str] = ("dvc", "repro")) -> list[pd.Series]:
    """Each study's seconds by kind of stage, with what DVC does after it."""
    runs = left = [_Run(study, command) for study in studies]
    with ExitStack() as cleanup:
        for run in runs:
            cleanup.callback(run.signal, signal.SIGKILL)
        while left:
            left = [run for run in left if run.take_a_turn()]
    for run in runs:
        print(run.study.name, {n: round(s, 1) for n, s in run.seconds.items()}, file=sys.stderr)
    return [pd.Series(run.seconds) for run in runs]
