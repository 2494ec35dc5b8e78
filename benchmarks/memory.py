"""Probes at the paper's size, 100,000 training rows × 768 × 13 layers, read from a dump on disk."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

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

LAYERS, WIDTH = 13, 768
ROWS = Splits(*np.split(np.arange(120_000), [100_000, 110_000]))
CASES: dict[str, tuple[int, dict[str, object]]] = {
    "6 classes, to convergence, with the control": (6, {}),
    "1,000 classes, to convergence, one penalty": (1000, {"l2": 1, "controls": False}),
    "1,000 classes, the paper's linear and MLP probes, one epoch": (
        1000,
        {"protocol": "paper", "mlp": True, "seeds": 1, "controls": False}
        | {"training": {"max_epochs": 1, "check_every": 1}},
    ),
}
LEXICAL = "1,000 classes, the bag-of-words baseline on 50,000 words"
LABELS = np.random.default_rng(0).integers(1000, size=120_000)


def write_dump(folder: Path) -> None:
    random = np.random.default_rng(1)
    signal = sum(
        random.normal(0, 0.1, (n, WIDTH)).astype(np.float32)[LABELS % n] for n in (6, 1000)
    )
    for layer in range(LAYERS):
        vectors = signal + random.standard_normal((len(LABELS), WIDTH), np.float32)
        np.save(folder / array_name(View.named("mean"), layer), vectors.astype(np.float16))
    card = ModelCard("planted", LAYERS - 1, WIDTH, 0, False, False, [], [], None, False, "")
    manifest = DumpManifest(
        unit="sentence",
        rows=len(LABELS),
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
    DUMP.write(folder, manifest)


def probe(folder: str, case: str) -> None:
    classes, params = CASES[case]
    every = np.concatenate(ROWS)
    table = pd.DataFrame({"row": every, "sentence": every, "label": LABELS % classes, "text": ""})
    table["split"] = np.repeat(Splits._fields, [len(part) for part in ROWS])
    source = Dump(Path(folder)).vectors(View.named("mean"))
    settings = ProbeSettings.parse(params | {"baselines": []})
    probe_labels(
        source, LabelledTask(table, "classification", [ROWS]), settings, torch.device("cpu")
    )


def bag_of_zipfian_words() -> None:
    """As in WC, each sentence holds its class's word."""
    shares = 1 / np.arange(1, 50_001)
    words = np.random.default_rng(2).choice(len(shares), (len(LABELS), 14), p=shares / shares.sum())
    texts = [f"w{c} {' '.join(map(str, row))}" for c, row in zip(LABELS, words, strict=True)]
    table, classes = pd.DataFrame({"text": texts}), list(map(str, np.unique(LABELS)))
    ((_, outputs),) = baseline_answers(table, ["lexical"], None, LABELS, [ROWS], classes)
    errors = outputs.argmax(1) != LABELS[ROWS.test]
    require_same("The planted words", errors.mean(), 0.01)


def main() -> None:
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
