"""BERT on ten EWT tasks, then the same with MLP probes: DVC's commands against one script.

The script is handed the tasks and pays for no imports, baselines, intervals or report.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import transformers
from numpy.typing import NDArray

from benchmarks.measure import Row, require_same, timed
from benchmarks.similarity import pair_by_pair
from benchmarks.studies import new_study, run
from benchmarks.usual.measures import MEASURES
from benchmarks.usual.probes import (
    accuracy,
    calibrated_logits,
    scikit_learn,
    standardised,
    torch_loop,
)
from benchmarks.usual.vectors import first_and_mean, hidden_states
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.stats.baselines.controls import permuted_labels
from pipeline.stats.splitting.splits import Splits
from pipeline.tasks.stored import LABELS, labels_folder, natural_rows, read_task
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder

MODEL = "google-bert/bert-base-uncased"
EXAMPLES = 600
SETTINGS = ProbeSettings()
# The script probes one pooling on one split, and takes the raw measures.
PARAMS: dict[str, dict[str, object]] = {
    "corpora": {"main": {"source": "data/sources/ud_en_ewt.yaml"}},
    "tasks": {"max_examples": EXAMPLES},
    "embed": {"pooling": "auto"},
    "probe": {"folds": 0},
    "similarity": {"standardise": False},
}


class _Task(NamedTuple):
    name: str
    table: pd.DataFrame
    labels: NDArray
    rows: Splits[NDArray]


def rows() -> Iterator[Row]:
    with new_study(MODEL, **PARAMS) as study:
        first = run(study, "dvc", "repro").seconds
        again = run(study, "dvc", "exp", "run", "-S", "probe.mlp=true").seconds
        tasks, natural = _tasks(study), natural_rows(study / labels_folder("main", "sentence"))
        scores = pd.read_csv(study / "reports/generated/tables/probes.csv")
        cells = pd.read_csv(study / "reports/generated/tables/similarity.csv")

    vectors, embedding = timed(partial(_embed, tasks))
    cls, mean = zip(*vectors, strict=True)
    logits, linear = timed(lambda: list(map(_linear_probes, tasks, cls)))
    mlp_scores, mlp = timed(lambda: list(map(_mlp_probes, tasks, cls, logits)))
    linear_scores = [
        [accuracy(layer, task.labels, task.rows) for layer in own]
        for task, own in zip(tasks, logits, strict=True)
    ]
    scores = scores.query("condition == 'task' and metric == 'accuracy'")
    scores = scores.set_index(["probe", "task", "layer"])["value"].sort_index()
    for probe, found, tolerance in (("linear", linear_scores, 0.01), ("mlp", mlp_scores, 0.03)):
        expected = [scores[probe, task.name] for task in tasks]
        require_same(probe, np.abs(np.subtract(found, expected)).mean(), tolerance)

    seen, places = np.unique(np.concatenate([t.table["row"] for t in tasks]), return_index=True)
    layers = np.concatenate(mean, 1)[:, places[np.isin(seen, natural)]]
    cells = cells.query("condition == 'observed'").set_index(["measure", "layer_a", "layer_b"])
    similarity = pair_by_pair(layers, MEASURES, cells["value"].to_dict(), 5e-3)

    print(f"Script: {embedding=:.0f} {linear=:.0f} {similarity=:.0f} {mlp=:.0f}", file=sys.stderr)
    once, work = embedding + linear + similarity, f"A study of BERT on EWT, {EXAMPLES} a task"
    yield Row(work, "one script of these baselines", first, once, None)
    yield Row("Its rerun with `probe.mlp=true`", "the script again", again, once + mlp, None)
    yield Row("Both", "the script, twice", first + again, 2 * once + mlp, 5)
    yield Row("Both", "a script that keeps its first results", first + again, once + mlp, None)


def _tasks(study: Path) -> list[_Task]:
    folder = study / labels_folder("main", "sentence")
    texts = Dump(study / dump_folder("only", "main", "sentence")).index("text")
    tasks = []
    for summary in LABELS.read(folder).tasks:
        if summary.kind == "classification":
            table = read_task(folder, summary)
            table["text"] = texts.take(table["row"].to_numpy()).to_pylist()
            parts = Splits(*(np.flatnonzero(table["split"] == name) for name in Splits._fields))
            tasks.append(_Task(summary.name, table, pd.factorize(table["label"])[0], parts))
    return tasks


def _embed(tasks: list[_Task]) -> list[NDArray]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    states = partial(hidden_states, transformers.AutoModel.from_pretrained(MODEL), tokenizer)
    return [first_and_mean(states, tokenizer, task.table["text"].tolist()) for task in tasks]


def _linear_probes(task: _Task, layers: NDArray) -> list[NDArray]:
    control = permuted_labels(task.labels, task.table["split"].to_numpy(), seed=0)
    for layer in layers:
        scikit_learn(layer, control, task.rows)
    return [calibrated_logits(standardised(x, task.rows), task.labels, task.rows) for x in layers]


def _mlp_probes(task: _Task, layers: NDArray, logits: list[NDArray]) -> NDArray:
    scores = []
    for layer, linear in zip(layers, logits, strict=True):
        loop = partial(torch_loop, standardised(layer, task.rows), task.labels, task.rows)
        scores.append([loop(SETTINGS.adam, True, seed, linear) for seed in SETTINGS.seeds])
    return np.asarray(np.mean(scores, 1))
