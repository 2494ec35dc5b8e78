"""One study under release 0.1.0 and under today's code, with the release's params on both sides."""

import io
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import require_same
from benchmarks.studies import run
from pipeline.store.layout import TABLES, stored_at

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


def require_same_results(ours: Path, theirs: Path) -> None:
    """On average. The corrections in CHANGELOG.md change a few of the sentences."""
    for table, keys, tolerance in (
        ("similarity", "unit condition measure model_a layer_a model_b layer_b", 5e-3),
        ("probes", "model task unit pooling probe condition layer metric", 0.02),
    ):
        a, b = (pd.read_csv(stored_at(side, TABLES / f"{table}.csv")) for side in (ours, theirs))
        if table == "probes":
            b = b[b["metric"].isin(["accuracy", "uuas"]) & (b["probe"] != "mlp")]
        both = a.merge(b, on=keys.split())
        require_same(table, (both["value_x"] - both["value_y"]).abs().mean(), tolerance)
