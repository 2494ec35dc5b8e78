"""The peak memory of training the token probes from a dump on disk, in a process of its own."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.memory import planted_manifest
from benchmarks.studies import run
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.draft import write_arrays
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import DUMP, INDEX, TOKEN_FOLDER, View, array_name

_WIDTH = 576
_VIEW = View("residual", "mean")
# The length of what is added to one token of each positive text.
_SIGNAL = 12


def peak_megabytes(folder: Path, texts: int, tokens_per_text: int) -> float:
    """Writes a dump of one layer with a planted token, and trains on it."""
    write_token_dump(folder, texts, tokens_per_text)
    cost = run(Path.cwd(), "python", "-m", "benchmarks.token_memory", str(folder))
    return 1000 * cost.gigabytes


def write_token_dump(folder: Path, texts: int, tokens_per_text: int, width: int = _WIDTH) -> None:
    """Writes noise, in which the first token of every second text is shifted."""
    random = np.random.default_rng(0)
    name = array_name(_VIEW, 0)
    means = np.empty((texts, width), np.float16)

    def vectors_of(text: int) -> dict[str, np.ndarray]:
        vectors = random.standard_normal((tokens_per_text, width), np.float32)
        vectors[0] += text % 2 * _SIGNAL / width**0.5
        means[text] = vectors.mean(0)
        return {name: vectors.astype(np.float16)}

    write_arrays(folder / TOKEN_FOLDER, map(vectors_of, range(texts)), texts * tokens_per_text)
    write_arrays(folder, [{name: means}], texts)
    pd.DataFrame({"tokens": [tokens_per_text] * texts}).to_parquet(folder / TOKEN_FOLDER / INDEX)
    manifest = planted_manifest(texts, 1, width)
    DUMP.write(folder / TOKEN_FOLDER, manifest)
    DUMP.write(folder, manifest.model_copy(update={"token_sites": {_VIEW.site: [0]}}))


def train(folder: Path) -> None:
    """Fits all three kinds as the probe stage does, without baselines or controls."""
    dump = Dump(folder)
    rows = np.arange(dump.manifest.rows)
    splits = Splits(*np.split(rows, [len(rows) * 7 // 10, len(rows) * 8 // 10]))
    table = pd.DataFrame({"row": rows, "sentence": rows, "group": rows, "label": rows % 2})
    settings = ProbeSettings.parse({"kinds": TOKEN_KINDS, "baselines": [], "controls": False})
    task = LabelledTask(table, "classification", [splits])
    probe_labels(dump.vectors(_VIEW), task, settings, torch.device("cpu"))


if __name__ == "__main__":
    train(Path(sys.argv[1]))
