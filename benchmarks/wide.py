"""RSA and CKA on a dump of a large model's shape, with their noise floors."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.measure import Row, require_same, timed
from benchmarks.studies import run, run_stage, set_params
from benchmarks.usual.measures import MEASURES

LAYERS = 33
ROWS = 5000
WIDTH = 4096


def rows() -> Iterator[Row]:
    """Times the stage `similarity` against the textbook forms, for one pair scaled to all."""
    layers = _random_walk()
    with TemporaryDirectory() as home:
        study = _study_of(layers, Path(home))
        cost = run_stage(study, "similarity", "main")
        cells = pd.read_parquet(study / "data/derived/results/similarity/main/similarity.parquet")
    print(f"RSA and CKA: {cost}", file=sys.stderr)
    pair = cells.query("condition == 'observed' and layer_a == 3 and layer_b == 20")
    pair_seconds = 0.0
    for name, value in zip(pair["measure"], pair["value"], strict=True):
        expected, seconds = timed(partial(MEASURES[name], *layers[[3, 20]].astype(float)))
        require_same(name, abs(value - expected), 1e-6)
        pair_seconds += seconds
    their_seconds = pair_seconds * LAYERS * (LAYERS - 1) / 2
    work = f"RSA and CKA, {LAYERS} × {ROWS:,} × {WIDTH:,}, in {cost.gigabytes:.1f} GB"
    yield Row(work, "the textbook forms", cost.seconds, their_seconds, None)


def _study_of(layers: NDArray, home: Path) -> Path:
    """Makes a study that has these vectors as its model, and runs it as far as the dump."""
    np.save(home / "wide.npy", layers)
    texts = [f"Sentence {number:04}" for number in range(ROWS)]
    table = pd.DataFrame({"text": texts, "label": ["a", "b"] * (ROWS // 2)})
    table.to_csv(home / "a.csv", index=False)
    run(home, "layerscope", "init", "study", "--data", "a.csv", "--model", "wide.npy")
    study = home / "study"
    set_params(study, similarity={"measures": ["rsa", "cka"], "standardise": False})
    run(study, "dvc", "repro", "embed")
    return study


def _random_walk() -> NDArray:
    """Draws (layers, rows, width), in which each layer is the one before it plus noise."""
    random = np.random.default_rng(0)
    spread = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.5
    layers = np.empty((LAYERS, ROWS, WIDTH), np.float16)
    walk = np.full((ROWS, WIDTH), 0.1, np.float32)
    for layer in layers:
        walk += random.standard_normal((ROWS, WIDTH), np.float32) * spread
        layer[:] = walk
    return layers
