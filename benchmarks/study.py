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
from numpy.typing import ArrayLike, NDArray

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
    """One of the study's tasks, with its texts in `table` and its classes numbered in `labels`."""

    name: str
    table: pd.DataFrame
    labels: NDArray
    rows: Splits[NDArray]


def rows() -> Iterator[Row]:
    """Times the study and each part of the script once, and adds the parts up."""
    with new_study(MODEL, **PARAMS) as study:
        first = run(study, "dvc", "repro").seconds
        again = run(study, "dvc", "exp", "run", "-S", "probe.mlp=true").seconds
        tasks = _read_tasks(study)
        natural = natural_rows(study / labels_folder("main", "sentence"))
        scores = pd.read_csv(study / "reports/generated/tables/probes.csv")
        cells = pd.read_csv(study / "reports/generated/tables/similarity.csv")

    vectors, embedding = timed(partial(_embed, tasks))
    cls_vectors, mean_vectors = zip(*vectors, strict=True)
    logits, linear = timed(lambda: list(map(_linear_probes, tasks, cls_vectors)))
    mlp_scores, mlp = timed(lambda: list(map(_mlp_probes, tasks, cls_vectors, logits)))
    linear_scores = []
    for task, task_logits in zip(tasks, logits, strict=True):
        linear_scores.append([accuracy(layer, task.labels, task.rows) for layer in task_logits])
    _require_same_accuracy(scores, "linear", tasks, linear_scores, 0.01)
    _require_same_accuracy(scores, "mlp", tasks, mlp_scores, 0.03)

    # Tasks share sentences. Similarity takes each sentence once, and only the unaltered ones.
    dump_rows = np.concatenate([task.table["row"] for task in tasks])
    distinct_rows, first_places = np.unique(dump_rows, return_index=True)
    layers = np.concatenate(mean_vectors, 1)[:, first_places[np.isin(distinct_rows, natural)]]
    cells = cells.query("condition == 'observed'").set_index(["measure", "layer_a", "layer_b"])
    similarity = pair_by_pair(layers, MEASURES, cells["value"].to_dict(), 5e-3)

    print(f"Script: {embedding=:.0f} {linear=:.0f} {similarity=:.0f} {mlp=:.0f}", file=sys.stderr)
    once = embedding + linear + similarity
    work = f"A study of BERT on EWT, {EXAMPLES} a task"
    yield Row(work, "one script of these baselines", first, once, None)
    yield Row("Its rerun with `probe.mlp=true`", "the script again", again, once + mlp, None)
    yield Row("Both", "the script, twice", first + again, 2 * once + mlp, 5)
    yield Row("Both", "a script that keeps its first results", first + again, once + mlp, None)


def _require_same_accuracy(
    scores: pd.DataFrame, probe: str, tasks: list[_Task], accuracies: ArrayLike, tolerance: float
) -> None:
    """Holds the script's accuracies, as (tasks, layers), to the study's table of probes."""
    scores = scores.query("condition == 'task' and metric == 'accuracy'")
    values = scores.set_index(["probe", "task", "layer"])["value"].sort_index()
    expected = [values[probe, task.name] for task in tasks]
    require_same(probe, np.abs(np.subtract(accuracies, expected)).mean(), tolerance)


def _read_tasks(study: Path) -> list[_Task]:
    """Reads the classification tasks that the study built."""
    folder = study / labels_folder("main", "sentence")
    texts = Dump(study / dump_folder("only", "main", "sentence")).index("text")
    tasks = []
    for summary in LABELS.read(folder).tasks:
        if summary.kind != "classification":
            continue
        table = read_task(folder, summary)
        table["text"] = texts.take(table["row"].to_numpy()).to_pylist()
        splits = Splits(*(np.flatnonzero(table["split"] == name) for name in Splits._fields))
        labels, _ = pd.factorize(table["label"])
        tasks.append(_Task(summary.name, table, labels, splits))
    return tasks


def _embed(tasks: list[_Task]) -> list[NDArray]:
    """Embeds each task's texts on their own, as `first_and_mean` gives them."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    states = partial(hidden_states, transformers.AutoModel.from_pretrained(MODEL), tokenizer)
    return [first_and_mean(states, tokenizer, task.table["text"].tolist()) for task in tasks]


def _linear_probes(task: _Task, layers: NDArray) -> list[NDArray]:
    """Fits the control and the task at each layer, and gives the task's logits."""
    control = permuted_labels(task.labels, task.table["split"].to_numpy(), seed=0)
    for layer in layers:
        scikit_learn(layer, control, task.rows)
    return [calibrated_logits(standardised(x, task.rows), task.labels, task.rows) for x in layers]


def _mlp_probes(task: _Task, layers: NDArray, logits: list[NDArray]) -> NDArray:
    """Gives each layer's accuracy over the seeds, for an MLP that adds to the linear logits."""
    scores = []
    for layer, linear in zip(layers, logits, strict=True):
        loop = partial(torch_loop, standardised(layer, task.rows), task.labels, task.rows)
        scores.append([loop(SETTINGS.adam, True, seed, linear) for seed in SETTINGS.seeds])
    return np.asarray(np.mean(scores, 1))
