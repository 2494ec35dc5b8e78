"""Trainings that were done before an upgrade. Their baselines and files are made afresh."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.checkpoint import HEADS, read_tuned
from pipeline.analyses.finetuning.compute.runs import Runs
from pipeline.analyses.finetuning.compute.tables import seen_table, units_of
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

# How a file is read shows in the data, and the base is known by its weights. The pooling is
# known by what it stood for, since `auto` may have stood for another.
_KNOWN_OTHERWISE = {*ReadOptions.model_fields, "base", "pooling"}
_TRAINING_KEYS = set(FinetuneOptions.model_fields) - _KNOWN_OTHERWISE


def inherit_runs(runs: Runs, source: Path) -> bool:
    """Finishes every run from an inherited tuning of the same base, data and settings, if any."""
    for former in inherited_tunings():
        results = read_results(former.results, TUNING_RESULTS)
        if _has_same_recipe(former, results.manifest, runs, source) and _has_same_data(
            results, runs
        ):
            _adopt(former, results, runs)
            return True
    return False


def _has_same_recipe(
    former: InheritedTuning, manifest: TuningManifest, runs: Runs, source: Path
) -> bool:
    before = manifest.settings.model_dump(include=_TRAINING_KEYS)
    if before != runs.settings.model_dump(include=_TRAINING_KEYS):
        return False
    if runs.pools_sentences and HEADS.read(former.model).pooling != runs.pooling:
        return False
    # An upgrade rewrites the shipped manifests, and their files are pinned by checksums.
    if not is_manifest(source) and former.source_md5.read_text("utf-8") != path_md5(source):
        return False
    former_card = MODEL.read(former.base)
    if former_card.opening(bos=True) != runs.card.opening(bos=True):
        return False
    longest = max(len(example.ids) for example in runs.data.encoded)
    first_release = not manifest.lists_seen
    return is_same_model(former.base, runs.base) and not was_corrected(
        runs.base, ["residual"], longest, first_release
    )


def _has_same_data(results: Results[TuningManifest], runs: Runs) -> bool:
    """Whether today's code reads the same examples from the corpus, and splits them alike."""
    manifest, data, first_round = results.manifest, runs.data, runs.rounds[0]
    sizes = {split: len(rows) for split, rows in first_round._asdict().items()}
    if manifest.sentences != sizes or len(manifest.targets) != len(data.targets):
        return False
    if manifest.lists_seen and not results.table(SEEN).equals(seen_table(data, first_round)):
        return False
    tested = np.concatenate([rows.test for rows in runs.rounds])
    for index, target in enumerate(data.targets):
        before = manifest.targets[index]
        if (before.name, before.unit, before.classes) != (target.name, target.unit, target.classes):
            return False
        gold = np.concatenate(data.values[index])
        units = units_of(data, index, tested)
        units = units[~np.isnan(gold[units])]
        if target.unit == "word":
            texts = [word for sentence in data.sentences for word in sentence.words]
        else:
            texts = [sentence.text for sentence in data.sentences]
        tables = Predictions.read(results, target_prefix(index))
        if list(tables.examples["example"]) != list(units):
            return False
        if list(tables.examples["text"]) != [texts[unit] for unit in units]:
            return False
        former_gold = _as_numbers(tables.predictions["gold"][: len(units)], target.classes)
        if not np.allclose(former_gold, gold[units]):
            return False
    return True


def _adopt(former: InheritedTuning, results: Results[TuningManifest], runs: Runs) -> None:
    model = read_tuned(former.model, RuntimeSettings(device="cpu"))
    weights = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
    for checks in results.manifest.checks:
        tested = runs.rounds[checks.fold].test
        predicted = []
        for index in range(len(runs.data.targets)):
            values = _former_predictions(results, runs, index, checks.seed)
            predicted.append(values[units_of(runs.data, index, tested)])
        runs.finish(checks.fold, checks.seed, checks.dev, predicted, lambda: weights)


def _former_predictions(
    results: Results[TuningManifest], runs: Runs, target: int, seed: int
) -> NDArray:
    """A value for each sentence or word of the corpus. It is NaN for those that were not scored."""
    table = Predictions.read(results, target_prefix(target)).predictions
    rows = table[(table["condition"] == "task") & (table["seed"] == seed)]
    values = np.full(sum(map(len, runs.data.values[target])), np.nan)
    values[rows["example"]] = _as_numbers(rows["predicted"], runs.data.targets[target].classes)
    return values


def _as_numbers(labels: pd.Series, classes: Sequence[str] | None) -> NDArray:
    """Class numbers, or the values of a regression."""
    if classes:
        return np.asarray(pd.Index(classes).get_indexer(labels.astype(str)), float)
    return np.asarray(labels, float)
