"""What `dvc exp run` started from. It commits the files as they are when it ends."""

import os
import subprocess

from pipeline.store.params import PARAMS, Params, parse_params

# DVC keeps the experiment's files, with the values of `-S` set, under this git ref while it runs.
_START = "refs/exps/exec/EXEC_MERGE"


def in_experiment() -> bool:
    return "DVC_EXP_NAME" in os.environ


def starting_params() -> Params | None:
    """None if DVC has kept no such ref."""
    shown = subprocess.run(["git", "show", f"{_START}:./{PARAMS}"], capture_output=True)
    return None if shown.returncode else parse_params(shown.stdout)


def code_edited_since_start() -> list[str]:
    """The files under pipeline/ that git tracks, and that the experiment did not start with."""
    command = ["git", "--no-optional-locks", "diff", "--name-only", _START, "--", "pipeline"]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
