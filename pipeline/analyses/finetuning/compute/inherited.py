"""Reusing trainings that were done before an upgrade.

A former tuning stands in for today's if it had the same base, settings and data. Its weights and
predictions become today's finished runs. The baselines and the files are made afresh from those.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.checkpoint import HEADS, read_tuned
from pipeline.analyses.finetuning.compute.runs import Run, Runs
from pipeline.analyses.finetuning.compute.tables import seen_table, value_indices
from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.analyses.finetuning.stored import SEEN, TUNING_RESULTS, TuningManifest, target_prefix
from pipeline.corpora.manifest import is_manifest
from pipeline.corpora.settings import ReadOptions
from pipeline.models.inherited import is_same_model, was_corrected
from pipeline.models.stored import MODEL
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.stored import Predictions
from pipeline.store.dvc_cache import path_md5
from pipeline.store.inherited import InheritedTuning, inherited_tunings
from pipeline.store.results import Results, read_results

# These params are compared by their effect. How a file is read shows in the data, and the base is
# known by its weights. The pooling is compared once resolved, as `auto` may have meant another.
_COMPARED_BY_EFFECT = {*ReadOptions.model_fields, "base", "pooling"}
_TRAINING_KEYS = set(FinetuneOptions.model_fields) - _COMPARED_BY_EFFECT


def inherit_runs(runs: Runs, source: Path) -> bool:
    """Finishes every run from a former tuning that matches, and returns whether one did.

    Args:
        runs: Today's trainings.
        source: The file or folder that they learn from.
    """
    for former in inherited_tunings():
        results = read_results(former.results, TUNING_RESULTS)
        if not _has_same_recipe(former, results.manifest, runs, source):
            continue
        if _has_same_data(results, runs):
            _adopt(former, results, runs)
            return True
    return False


def _has_same_recipe(
    former: InheritedTuning, manifest: TuningManifest, runs: Runs, source: Path
) -> bool:
    """Checks that the former tuning had the same settings, source and base model."""
    former_settings = manifest.settings.model_dump(include=_TRAINING_KEYS)
    if former_settings != runs.settings.model_dump(include=_TRAINING_KEYS):
        return False
    if runs.pools_sentences and HEADS.read(former.model).pooling != runs.pooling:
        return False
    # An upgrade rewrites the shipped manifests, and their files are pinned by checksums.
    if not is_manifest(source) and former.source_md5.read_text("utf-8") != path_md5(source):
        return False
    if MODEL.read(former.base).prefix_tokens(bos=True) != runs.card.prefix_tokens(bos=True):
        return False
    if not is_same_model(former.base, runs.base):
        return False
    longest = max(len(example.ids) for example in runs.data.encoded)
    is_first_release = not manifest.lists_seen
    return not was_corrected(runs.base, ["residual"], longest, is_first_release)


def _has_same_data(results: Results[TuningManifest], runs: Runs) -> bool:
    """Checks that today's code reads the same examples from the corpus, and splits them alike."""
    manifest = results.manifest
    data = runs.data
    first_round = runs.rounds[0]
    sizes = {split: len(rows) for split, rows in first_round._asdict().items()}
    if manifest.sentences != sizes or len(manifest.targets) != len(data.targets):
        return False
    if manifest.lists_seen and not results.table(SEEN).equals(seen_table(data, first_round)):
        return False
    return all(_has_same_target(results, runs, index) for index in range(len(data.targets)))


def _has_same_target(results: Results[TuningManifest], runs: Runs, index: int) -> bool:
    """Checks that one target was tested on the same sentences or words, with the same labels."""
    data = runs.data
    target = data.targets[index]
    former = results.manifest.targets[index]
    if (former.name, former.unit, former.classes) != (target.name, target.unit, target.classes):
        return False

    gold = np.concatenate(data.values[index])
    tested_sentences = np.concatenate([rows.test for rows in runs.rounds])
    units = value_indices(data, index, tested_sentences)
    units = units[~np.isnan(gold[units])]
    texts: list[str] = []
    for sentence in data.sentences:
        texts.extend(sentence.words if target.unit == "word" else [sentence.text])

    tables = Predictions.read(results, target_prefix(index))
    if list(tables.examples["example"]) != list(units):
        return False
    if list(tables.examples["text"]) != [texts[unit] for unit in units]:
        return False
    former_gold = _as_numbers(tables.predictions["gold"][: len(units)], target.classes)
    return bool(np.allclose(former_gold, gold[units]))


def _adopt(former: InheritedTuning, results: Results[TuningManifest], runs: Runs) -> None:
    """Stores each of the former tuning's runs as one of today's."""
    model = read_tuned(former.model, RuntimeSettings(device="cpu"))
    weights = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
    for checks in results.manifest.checks:
        tested_sentences = runs.rounds[checks.fold].test
        predicted = []
        for index in range(len(runs.data.targets)):
            values = _former_predictions(results, runs, index, checks.seed)
            predicted.append(values[value_indices(runs.data, index, tested_sentences)])
        runs.finish(Run(checks.fold, checks.seed), checks.dev, predicted, lambda: weights)


def _former_predictions(
    results: Results[TuningManifest], runs: Runs, target: int, seed: int
) -> NDArray:
    """Returns a value for each sentence or word of the corpus, or NaN where it was not scored."""
    table = Predictions.read(results, target_prefix(target)).predictions
    rows = table[(table["condition"] == "task") & (table["seed"] == seed)]
    unit_count = sum(len(labels) for labels in runs.data.values[target])
    values = np.full(unit_count, np.nan)
    values[rows["example"]] = _as_numbers(rows["predicted"], runs.data.targets[target].classes)
    return values


def _as_numbers(labels: pd.Series, classes: Sequence[str] | None) -> NDArray:
    """Converts stored labels to class numbers, or to the values of a regression."""
    if classes:
        return np.asarray(pd.Index(classes).get_indexer(labels.astype(str)), float)
    return np.asarray(labels, float)
