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

# A process starts with its parent's peak memory, so a small one stands in between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:,.0f} s, {self.gigabytes:.2f} GB"


def environment() -> dict[str, str]:
    identity = {
        f"GIT_{role}_{field}": "bench@example.org"
        for role in ("AUTHOR", "COMMITTER")
        for field in ("NAME", "EMAIL")
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return identity | os.environ | {"PATH": path}


def run(folder: Path, *command: str) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _METER, *command],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak * _RSS_UNIT / 1e9)


def run_stage(study: Path, stage: str, *arguments: str) -> Cost:
    return run(study, "python", "-m", f"pipeline.stages.{stage}", *arguments)


def set_params(study: Path, **sections: dict[str, Any]) -> None:
    params = YAML().load(study / "params.yaml")
    for section, values in sections.items():
        params[section].update(values)
    YAML().dump(params, study / "params.yaml")


@contextmanager
def new_study(model: str, **sections: dict[str, Any]) -> Iterator[Path]:
    """The sample study with one model, named `only`, under the params in `sections`."""
    with TemporaryDirectory() as home:
        run(Path(home), "layerscope", "init", "study")
        study = Path(home) / "study"
        params = YAML().load(study / "params.yaml")
        params["models"] = {"only": {"source": model}}
        YAML().dump(params, study / "params.yaml")
        set_params(study, **sections)
        yield study
