"""Every table that comes from the probes."""

from collections.abc import Iterator
from dataclasses import astuple, fields

import pandas as pd

from pipeline.analyses.probing.scoring.answers import COLUMNS, answer_tables
from pipeline.analyses.probing.scoring.arcs import Arc, arcs
from pipeline.analyses.probing.scoring.best_layers import best_rows, best_tables
from pipeline.analyses.probing.scoring.cautions import leak_doubts, study_doubts, task_doubts
from pipeline.analyses.probing.scoring.comparisons import Comparison, comparison_table, comparisons
from pipeline.analyses.probing.scoring.conditional import additions, conditional_table
from pipeline.analyses.probing.scoring.probe_rows import Score, scores
from pipeline.analyses.probing.scoring.probed import Keys, Probed, by_task
from pipeline.analyses.probing.settings import layer_among
from pipeline.analyses.probing.stored import PROBE_RESULTS, Nmi
from pipeline.stats.inference.cautions import Doubt
from pipeline.stats.inference.significance import layer_sensitivity
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import View

_TASK_COLUMNS = (
    "corpus unit task kind classes train dev test chance notes chosen_by folds draws_groups"
).split()
_CLUSTER_COLUMNS = [
    *"model corpus site pooling layer reading subject".split(),
    *(field.name for field in fields(Nmi)),
]
_SENSITIVITY_COLUMNS = (
    "model corpus unit site pooling task mean_gain sensitivity layers_better layers_worse".split()
)


def probe_tables(study: StudyResults, draws: int) -> Tables:
    curves, added, tasks = [], [], []
    best: list[tuple[object, ...]] = []
    doubts = list(study_doubts(study))
    paired: list[Comparison] = []
    trees: list[Arc] = []
    answers: list[Tables] = []
    for group in by_task(study, draws):
        paired += comparisons(group)
        tasks.append(_task_row(group[0]))
        answers.append(answer_tables(group))
        for probed in group:
            twin = probed.twin_among(group)
            curves += [probed.keys + row for row in scores(probed, twin)]
            best += best_rows(probed, twin)
            added += [probed.keys + row for row in additions(probed)]
            trees += arcs(probed)
            doubts += task_doubts(probed, study)
    tests, at_best = comparison_table(paired), best_tables(best)
    doubts += leak_doubts(at_best["best_layers"])
    return {
        "probes": pd.DataFrame(curves, columns=Keys._fields + Score._fields).astype(
            {"examples": "Int64"}
        ),
        **at_best,
        "comparisons": tests,
        "conditional": conditional_table(added),
        "layer_sensitivity": pd.DataFrame(list(_sensitivity(tests)), columns=_SENSITIVITY_COLUMNS),
        "clustering": pd.DataFrame(list(_cluster_rows(study)), columns=_CLUSTER_COLUMNS),
        "tasks": pd.DataFrame(tasks, columns=_TASK_COLUMNS).astype(
            {"classes": "Int64", "train": "Int64", "dev": "Int64", "chance": float}
        ),
        "trees": pd.DataFrame(trees, columns=Arc._fields),
        "warnings": pd.DataFrame(doubts, columns=Doubt._fields).drop_duplicates(),
        **{name: _joined(answers, name) for name in COLUMNS},
    }


def _joined(answers: list[Tables], name: str) -> pd.DataFrame:
    parts = [tables[name] for tables in answers if name in tables]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS[name])


def _task_row(probed: Probed) -> tuple[object, ...]:
    task, (_, corpus, unit) = probed.task, probed.place
    sizes: list[int | None] = [task.examples[split] for split in ("train", "dev", "test")]
    if task.folds:
        # Every row is tested once, and none is in train or dev for good.
        sizes = [None, None, sum(task.examples.values())]
    chance = probed.chance("accuracy") if task.classes else None
    described = (corpus, unit, task.name, task.kind, task.classes)
    draws_groups = probed.bootstrap.units < len(probed.bootstrap.sentences)
    notes = " ".join(task.true_notes)
    return *described, *sizes, chance, notes, probed.metric, task.folds, draws_groups


def _sensitivity(tests: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    """Over layers 1 and up, as in Zhou et al. 2024."""
    gains = tests[
        (tests["comparison"] == "mlp") & (tests["scope"] == "layer") & (tests["layer_a"] > 0)
    ]
    for key, part in gains.groupby(
        ["model_a", "corpus", "unit", "site_a", "pooling_a", "task"], sort=False
    ):
        gain, sure = part["difference"].to_numpy(), part["significant"].to_numpy()
        better, worse = (sure & (gain > 0)).sum(), (sure & (gain < 0)).sum()
        yield *key, gain.mean(), layer_sensitivity(gain), better, worse


def _cluster_rows(study: StudyResults) -> Iterator[tuple[object, ...]]:
    for (model, corpus, _), results in study[PROBE_RESULTS].items():
        manifest = results.manifest
        found = [(task.view, "classes", task.name, task.nmi) for task in manifest.tasks]
        for family in manifest.group_nmi:
            found += [
                (View(family.site, family.pooling), "task identity", family.group, family.nmi)
            ]
        for view, *subject, nmi in found:
            layer = layer_among(manifest.dump.layers_at(view.site), manifest.settings.cluster_layer)
            if nmi:
                yield model, corpus, *view, layer, *subject, *astuple(nmi)
