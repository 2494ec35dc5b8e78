"""Studies in temporary folders, run through the real commands."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ruamel.yaml import YAML

_PIPELINE = Path(__file__).parents[1] / "dvc.yaml"
# A process inherits its parent's peak memory, so this small one starts the command and measures it.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
# macOS gives the peak in bytes, and Linux in kilobytes.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    """A command's time, and the peak memory of its largest process."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:,.0f} s, {self.gigabytes:.2f} GB"


def environment() -> dict[str, str]:
    """Gives the variables for a command: this Python's programs, and a name for git's commits."""
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
    identity = dict.fromkeys(names, "bench@example.org")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = identity | os.environ | {"PATH": path}
    # Python keeps bytecode unless told not to. Without it, every stage would compile the package.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


def run(folder: Path, *command: str) -> Cost:
    """Runs a command in a folder, and stops the benchmark if it fails."""
    process = subprocess.run(
        [sys.executable, "-c", _METER, *command],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{process.stderr[-3000:]}")
    seconds, peak = map(float, process.stdout.split())
    return Cost(seconds, peak * _RSS_UNIT / 1e9)


def run_stage(study: Path, stage: str, *arguments: str) -> Cost:
    """Runs one stage without DVC, such as `run_stage(study, "embed", "only", "main")`."""
    return run(study, "python", "-m", stage_module(stage), *arguments)


def stage_module(stage: str) -> str:
    """Finds the module that dvc.yaml runs for a stage."""
    definition = YAML(typ="safe").load(_PIPELINE)["stages"][stage]
    command: str = definition.get("do", definition)["cmd"]
    return command.split()[2]


def set_params(study: Path, **sections: dict[str, Any]) -> None:
    """Sets keys in sections of the study's params, and leaves their other keys."""
    params = YAML().load(study / "params.yaml")
    for section, values in sections.items():
        params[section].update(values)
    YAML().dump(params, study / "params.yaml")


@contextmanager
def new_study(model: str, **sections: dict[str, Any]) -> Iterator[Path]:
    """Makes the sample study with one model, named `only`, under the params in `sections`."""
    with TemporaryDirectory() as home:
        run(Path(home), "layerscope", "init", "study")
        study = Path(home) / "study"
        params = YAML().load(study / "params.yaml")
        params["models"] = {"only": {"source": model}}
        YAML().dump(params, study / "params.yaml")
        set_params(study, **sections)
        yield study
