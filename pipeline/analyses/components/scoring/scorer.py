"""The tables of the probes of heads, and of the sparse probes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.components.scoring.scored import ScoredTask, Standing, by_rank
from pipeline.analyses.components.stored import (
    COMPONENT_RESULTS,
    TASK_KEYS,
    ComponentsManifest,
    ComponentTask,
    FiringText,
    RankedNeuron,
)
from pipeline.models.site_kinds import HEADS
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.stats.inference.significance import family_q_values
from pipeline.stats.stored import Predictions
from pipeline.store.results import Results
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# A finding reads one model on all tasks, so those tests are corrected together.
_FAMILY = ["model", "corpus", "unit"]
_COLUMNS = {
    "heads": "layer head metric value ci_low ci_high chance chosen examples".split(),
    "best_heads": ["rank", "layer", "head", "folds_agree", "folds", *Standing._fields],
    "sparse_probes": ["k", "neurons", "overlap", *Standing._fields],
    "neurons": list(RankedNeuron._fields),
    "neuron_texts": list(FiringText._fields),
}
_Row = tuple[str, tuple[Any, ...]]
"""The name of a table, and a row of it."""


class ComponentScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        rows = defaultdict(list)
        doubts = []
        for corpus, results in study[COMPONENT_RESULTS].items():
            for message in results.manifest.warnings:
                doubts.append(Doubt("components", corpus, None, None, message))
            for task in results.manifest.tasks:
                keys = (task.model, corpus, task.task, task.unit, task.pooling)
                scored = ScoredTask(study, corpus, task, draws)
                task_rows = _head_rows if task.site == HEADS else _neuron_rows
                for table, row in task_rows(results, task, scored):
                    rows[table].append(keys + row)

        tables = {"warnings": warnings_table(doubts)}
        for table, columns in _COLUMNS.items():
            tables[table] = pd.DataFrame(rows[table], columns=[*TASK_KEYS, *columns])
        for table in ("best_heads", "sparse_probes"):
            tables[table] = _with_verdicts(tables[table])
        return tables


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Replaces the p-values against chance and the baselines by corrected ones."""
    chance_q = family_q_values(table, _FAMILY, "chance_p")
    margin_q = family_q_values(table, _FAMILY, "margin_p").where(table["margin"].notna())
    table = table.drop(columns=["chance_p", "margin_p"])
    return table.assign(above_chance=chance_q < ALPHA, chance_q=chance_q, margin_q=margin_q)


def _head_rows(
    results: Results[ComponentsManifest], task: ComponentTask, scored: ScoredTask
) -> Iterator[_Row]:
    """Scores every head, and the best ones as each fold chose them."""

    def layer_and_head(number: int) -> tuple[int, int]:
        layer_index, head = divmod(number, task.per_layer)
        return task.layers[layer_index], head

    predictions = Predictions.read(results, task.file)
    ranked, chosen = by_rank(predictions, results.manifest.settings.top)
    scores = scored.curve(ranked).layers
    for rank, by_fold in enumerate(chosen):
        counts = pd.Series(by_fold).value_counts()
        choice = (*layer_and_head(counts.index[0]), counts.iloc[0], len(by_fold))
        yield "best_heads", (rank + 1, *choice, *scored.standing(scores.take([rank])))

    intervals = scored.curve(predictions).layers.intervals()
    for number, estimate in enumerate(zip(*intervals, strict=True)):
        facts = (scored.chance, number in chosen[0], len(predictions.examples))
        yield "heads", (*layer_and_head(number), scored.metric, *estimate, *facts)


def _neuron_rows(
    results: Results[ComponentsManifest], task: ComponentTask, scored: ScoredTask
) -> Iterator[_Row]:
    """Scores each k, and passes on the description of the neurons."""
    curve = scored.curve(Predictions.read(results, task.file))
    total = len(task.layers) * task.per_layer
    for k in curve.numbers:
        yield "sparse_probes", (k, total, task.overlaps[k], *scored.standing(curve.at_layers([k])))
    for table, stored in (("neurons", "neurons"), ("neuron_texts", "texts")):
        for row in results.table(f"{task.file}_{stored}").itertuples(index=False):
            yield table, tuple(row)


SCORER = ComponentScorer()
