"""One study under release 0.1.0 and under today's code, with the release's params on both sides."""

import io
import os
import re
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import require_same
from benchmarks.studies import environment, run

COMMIT, NAME = "aa7fb86", "release 0.1.0"


@contextmanager
def both_studies(name: str) -> Iterator[tuple[Path, Path]]:
    """Today's and the release's. A stage runs its study's own copy of the code."""
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
    with TemporaryDirectory() as folder:
        home = Path(folder)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home / "code", filter="data")
        for side in ("ours", "theirs"):
            run(
                home / "code",
                "python",
                "-m",
                "pipeline.cli",
                "init",
                str(home / side),
                "--study",
                name,
            )
        run(home / "ours", "layerscope", "upgrade")
        yield home / "ours", home / "theirs"


def repro(study: Path) -> pd.Series:
    """The seconds of `dvc repro` by kind of stage, each with what DVC does after it."""
    seconds: dict[str, float] = defaultdict(float)
    stage, since, output = "dvc", time.perf_counter(), []
    with subprocess.Popen(
        ["dvc", "repro"],
        cwd=study,
        env=environment() | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            output.append(line)
            if found := re.match(r"Running stage '(\w+)", line):
                seconds[stage] += (now := time.perf_counter()) - since
                stage, since = found[1], now
    if process.returncode:
        raise SystemExit(f"dvc repro failed:{os.linesep}{''.join(output)[-3000:]}")
    seconds[stage] += time.perf_counter() - since
    print(study.name, {name: round(own, 1) for name, own in seconds.items()}, file=sys.stderr)
    return pd.Series(seconds)


def require_same_results(ours: Path, theirs: Path) -> None:
    """Within the corrections that docs/upgrading.md lists."""
    for table, keys, tolerance in (
        ("similarity", "unit condition measure model_a layer_a model_b layer_b", 1e-3),
        ("probes", "model task unit pooling probe condition layer metric", 0.02),
    ):
        a, b = (pd.read_csv(side / f"reports/tables/{table}.csv") for side in (ours, theirs))
        if table == "probes":
            b = b[b["metric"].isin(["accuracy", "uuas"]) & (b["probe"] != "mlp")]
        both = a.merge(b, on=keys.split())
        require_same(table, (both["value_x"] - both["value_y"]).abs().mean(), tolerance)
