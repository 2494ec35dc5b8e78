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

LAYERS, ROWS, WIDTH = 33, 5000, 4096


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        home, study = Path(folder), Path(folder, "study")
        np.save(home / "wide.npy", layers := _planted())
        texts = [f"Sentence {number:04}" for number in range(ROWS)]
        pd.DataFrame({"text": texts, "label": ["a", "b"] * (ROWS // 2)}).to_csv(
            home / "a.csv", index=False
        )
        run(home, "layerscope", "init", "study", "--data", "a.csv", "--model", "wide.npy")
        set_params(study, similarity={"measures": ["rsa", "cka"], "standardise": False})
        run(study, "dvc", "repro", "embed", "word_tasks")
        cost = run_stage(study, "similarity", "main")
        cells = pd.read_parquet(study / "data/derived/results/similarity/main/similarity.parquet")
    print(f"RSA and CKA: {cost}", file=sys.stderr)
    found = cells.query("condition == 'observed' and layer_a == 3 and layer_b == 20")
    one_pair = 0.0
    for name, value in zip(found["measure"], found["value"], strict=True):
        expected, seconds = timed(partial(MEASURES[name], *layers[[3, 20]].astype(float)))
        require_same(name, abs(value - expected), 1e-6)
        one_pair += seconds
    work = f"RSA and CKA, {LAYERS} × {ROWS:,} × {WIDTH:,}, in {cost.gigabytes:.1f} GB"
    yield Row(work, "the textbook forms", cost.seconds, one_pair * LAYERS * (LAYERS - 1) / 2, None)


def _planted() -> NDArray:
    random, spread = np.random.default_rng(0), np.arange(1, WIDTH + 1, dtype="f4") ** -0.5
    layers, walk = np.empty((LAYERS, ROWS, WIDTH), np.float16), np.full((ROWS, WIDTH), 0.1, "f4")
    for layer in layers:
        walk += random.standard_normal((ROWS, WIDTH), np.float32) * spread
        layer[:] = walk
    return layers
