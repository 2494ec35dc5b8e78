"""Probes at the paper's size, 100,000 training rows × 768 × 13 layers, read from a dump on disk.

Each case runs in a process of its own, so that it has its own peak memory.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.measure import require_same
from benchmarks.studies import run
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.models.card import ModelCard
from pipeline.stats.baselines.cues import baseline_answers
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import DUMP, DumpManifest, View, array_name


class Case(NamedTuple):
    """A number of classes, and the params under `probe`."""

    classes: int
    params: dict[str, object]


LAYERS = 13
WIDTH = 768
ROWS = Splits(*np.split(np.arange(120_000), [100_000, 110_000]))
_ONE_EPOCH = {"max_epochs": 1, "check_every": 1}
CASES = {
    "6 classes, to convergence, with the control": Case(6, {}),
    "1,000 classes, to convergence, one penalty": Case(1000, {"l2": 1, "controls": False}),
    "1,000 classes, the paper's linear and MLP probes, one epoch": Case(
        1000,
        {"protocol": "paper", "mlp": True, "seeds": 1, "controls": False, "training": _ONE_EPOCH},
    ),
}
LEXICAL = "1,000 classes, the bag-of-words baseline on 50,000 words"
LABELS = np.random.default_rng(0).integers(1000, size=120_000)


def write_dump(folder: Path) -> None:
    """Writes noisy vectors that hold both the label of 6 classes and that of 1,000."""
    random = np.random.default_rng(1)
    signal = np.zeros((len(LABELS), WIDTH), np.float32)
    for classes in (6, 1000):
        class_means = random.normal(0, 0.1, (classes, WIDTH)).astype(np.float32)
        signal += class_means[LABELS % classes]
    for layer in range(LAYERS):
        vectors = signal + random.standard_normal((len(LABELS), WIDTH), np.float32)
        np.save(folder / array_name(View.from_name("mean"), layer), vectors.astype(np.float16))
    DUMP.write(folder, planted_manifest(len(LABELS), LAYERS, WIDTH))


def planted_manifest(rows: int, layers: int, width: int) -> DumpManifest:
    """Describes a dump of mean-pooled vectors that no model wrote."""
    card = ModelCard("planted", layers - 1, width, 0, False, False, [], [], None, False, "")
    return DumpManifest(
        unit="sentence",
        rows=rows,
        model=card,
        layers=card.layer_names(),
        probe_poolings=["mean"],
        similarity_pooling="mean",
        arrays={},
        precision="float32",
        added_bos=False,
        losses=[],
        libraries={},
    )


def probe(folder: str, title: str) -> None:
    """Fits the probes of one of `CASES` to the dump in the folder."""
    case = CASES[title]
    rows = np.concatenate(ROWS)
    table = pd.DataFrame(
        {"row": rows, "sentence": rows, "label": LABELS % case.classes, "text": ""}
    )
    table["split"] = np.repeat(Splits._fields, [len(part) for part in ROWS])
    vectors = Dump(Path(folder)).vectors(View.from_name("mean"))
    settings = ProbeSettings.parse(case.params | {"baselines": []})
    task = LabelledTask(table, "classification", [ROWS])
    probe_labels(vectors, task, settings, torch.device("cpu"))


def bag_of_zipfian_words() -> None:
    """Fits the lexical baseline to random sentences that each hold their class's word, as in WC."""
    shares = 1 / np.arange(1, 50_001)
    words = np.random.default_rng(2).choice(len(shares), (len(LABELS), 14), p=shares / shares.sum())
    texts = []
    for label, others in zip(LABELS, words, strict=True):
        texts.append(f"w{label} {' '.join(map(str, others))}")
    table = pd.DataFrame({"text": texts})
    classes = [str(label) for label in np.unique(LABELS)]
    ((_, outputs),) = baseline_answers(table, ["lexical"], None, LABELS, [ROWS], classes)
    errors = outputs.argmax(1) != LABELS[ROWS.test]
    require_same("The planted words", errors.mean(), 0.01)


def main() -> None:
    """Prints each case's cost, as a Markdown table."""
    print("| Probes | Time, peak memory |\n|---|---|")
    with TemporaryDirectory() as folder:
        write_dump(Path(folder))
        for case in (*CASES, LEXICAL):
            cost = run(Path.cwd(), "python", "-m", "benchmarks.memory", folder, case)
            print(f"| {case} | {cost} |", flush=True)


if __name__ == "__main__":
    if LEXICAL in sys.argv:
        bag_of_zipfian_words()
    elif sys.argv[1:]:
        probe(*sys.argv[1:])
    else:
        main()
