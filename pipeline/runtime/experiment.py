"""What `dvc exp run` started from.

An experiment commits the files as they are when it ends. So an edit at any time during it, and not
only during one stage, would be recorded as if it had been used.
"""

import os
import subprocess

from pipeline.store.params import PARAMS, Params, parse_params

# DVC keeps the experiment's files, with the values of `-S` set, under this git ref while it runs.
_START_REF = "refs/exps/exec/EXEC_MERGE"


def in_experiment() -> bool:
    """Says whether `dvc exp run` started this process."""
    return "DVC_EXP_NAME" in os.environ


def starting_params() -> Params | None:
    """Returns the params that the experiment started with, or None if DVC has not kept them."""
    answer = subprocess.run(["git", "show", f"{_START_REF}:./{PARAMS}"], capture_output=True)
    if answer.returncode:
        return None
    return parse_params(answer.stdout)


def code_edited_since_start() -> list[str]:
    """Lists the files under pipeline/ that git tracks and that differ from the experiment's."""
    command = ["git", "--no-optional-locks", "diff", "--name-only", _START_REF, "--", "pipeline"]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
