"""A researcher's own CSV: to its first result, and again with more rows."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measure import Row, race, require_same
from benchmarks.scale import save_small_model
from benchmarks.studies import environment, run
from pipeline import api
from pipeline.corpora.sample.grammar import generate
from pipeline.stats.splitting.splits import split_groups

MODEL = "EleutherAI/pythia-70m"
TOKENS_MANIFEST = "data/derived/tokens/main/pythia_70m/manifest.json"
# Each of the model's six blocks has as many weights as three matrices of 512 × 2,048.
_BARE_WORK = """
import os, torch
from transformers import GPTNeoXModel
states, weights = torch.randn(1024, 512), torch.randn(2048, 512)
for _ in range(round(6 * 3 * {tokens} / 1024)):
    states @ weights.T
os._exit(0)
"""


def rows() -> Iterator[Row]:
    """Probes the truth of statements about cities, with each city in one split."""
    cities = pd.read_csv(Path(os.environ["LAYERSCOPE_MIRROR"], "geometry_of_truth/cities.csv"))
    splits = split_groups(cities["city"].tolist(), cities["label"].tolist(), seed=0)
    table = pd.DataFrame({"text": cities["statement"], "label": cities["label"], "split": splits})
    table["city"] = cities["city"]
    with TemporaryDirectory() as folder:
        yield from _against_a_script(table, Path(folder))
        yield _against_lmprobe(table, Path(folder))
        yield from _more_rows(Path(folder))


def _against_a_script(table: pd.DataFrame, home: Path) -> Iterator[Row]:
    """Times a whole study against benchmarks/usual/script.py, and the least that one could take."""
    source = home / "cities.csv"
    table.to_csv(source, index=False)
    run(home, "layerscope", "init", "made", "--data", source.name, "--model", MODEL)

    def study() -> pd.Series:
        shutil.rmtree(home / "study", ignore_errors=True)
        shutil.copytree(home / "made", home / "study")
        run(home / "study", "dvc", "repro")
        scores = pd.read_csv(home / "study/reports/generated/tables/probes.csv")
        return scores.query("condition == 'task' and metric == 'accuracy'")["value"]

    def script() -> pd.Series:
        command = ("python", "-m", "benchmarks.usual.script", MODEL, str(source), str(home / "out"))
        run(Path(__file__).parents[1], *command)
        return pd.read_csv(home / "out")["task"]

    def bound() -> None:
        """Starts DVC, imports the model's class, and does the pass's bare products."""
        manifest = json.loads((home / "study" / TOKENS_MANIFEST).read_bytes())
        tokens = manifest["counts"]["tokens"] + len(table)
        run(home / "made", "dvc", "stage", "list")
        run(home, "python", "-c", _BARE_WORK.format(tokens=tokens))

    ours, theirs, least = race(study, script, bound, once_past=120)
    differences = ours.answer.to_numpy() - theirs.answer.to_numpy()
    require_same("The script", np.abs(differences).mean(), 0.02)
    against = "padded batches and scikit-learn"
    work = f"A CSV of {len(table):,} rows to its report, Pythia-70m"
    yield Row(work, against, ours.seconds, theirs.seconds, 2)
    work = "Only starting DVC, importing transformers once, and the pass's bare products"
    yield Row(work, against, least.seconds, theirs.seconds, None)


def _against_lmprobe(table: pd.DataFrame, home: Path) -> Row:
    """Times the API against lmprobe, which adds no BOS and, having no dev split, trains on dev."""
    cache = home / "lmprobe"
    os.environ["LMPROBE_CACHE_DIR"] = str(cache)
    from lmprobe import Probe

    train = table[table["split"] != "test"]
    test = table[table["split"] == "test"]

    def layerscope() -> list[float]:
        vectors = api.embed(MODEL, table["text"], pooling="last", layers=range(1, 7), bos=False)
        return list(api.probe(vectors, table["label"], table["split"])["value"])

    def lmprobe() -> list[float]:
        shutil.rmtree(cache, ignore_errors=True)
        true = train.loc[train["label"] == 1, "text"].tolist()
        false = train.loc[train["label"] == 0, "text"].tolist()
        sweep = Probe.sweep_layers(
            MODEL, true, false, device="cpu", dtype="float32", random_state=0
        )
        return list(sweep.score(test["text"].tolist(), test["label"].tolist()).values())

    ours, theirs = race(layerscope, lmprobe)
    accuracies = f"ours {np.round(ours.answer, 3)}, lmprobe's {np.round(theirs.answer, 3)}"
    print(f"Accuracy: {accuracies}", file=sys.stderr)
    against = "lmprobe's `sweep_layers`"
    return Row("The same through the API", against, ours.seconds, theirs.seconds, 8)


def _more_rows(home: Path) -> Iterator[Row]:
    """Counts the rows that are embedded again when a CSV grows, by where its new rows come."""
    texts = list(dict.fromkeys(sentence.text for sentence in generate(6000, 0)))[:5100]
    table = pd.DataFrame({"text": texts, "label": ["ab"[len(text) % 2] for text in texts]})
    save_small_model(str(home / "small"))
    table.to_csv(home / "rows.csv", index=False)
    run(home, "layerscope", "init", "rows", "--data", "rows.csv", "--model", "small")

    def count_embedded(rows: pd.DataFrame) -> int:
        rows.to_csv(home / "rows/data/shared/rows.csv", index=False)
        command = ["dvc", "repro", "embed"]
        output = subprocess.check_output(
            command, cwd=home / "rows", env=environment(), text=True, stderr=subprocess.STDOUT
        )
        ((reused, total),) = re.findall(r"reused (\d+) of (\d+) sentences", output.replace(",", ""))
        return int(total) - int(reused)

    count_embedded(table[:5000])
    places = {
        "at its end": np.arange(5000, 5100),
        "in its middle": np.full(100, 2500),
        "scattered": np.random.default_rng(0).integers(5000, size=100),
    }
    for where, after in places.items():
        order = np.argsort([*range(5000), *after], kind="stable")
        work = f"100 more rows in a CSV of 5,000, {where}: rows embedded"
        yield Row(work, "all of them", count_embedded(table.iloc[order]), len(table), 10)
