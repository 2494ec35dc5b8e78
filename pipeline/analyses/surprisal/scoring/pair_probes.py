"""pair_probes.csv: the probes of a model's layers beside its behaviour, on the same minimal pairs.

A probe takes part if it was trained to tell `good` sentences from `bad` ones. It is right on a pair
if it ranks the good sentence higher. Only pairs with both sentences among its test rows count.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.analyses.surprisal.scoring.pair_tables import all_and_each_paradigm
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.stats.conventions import is_baseline
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import dev_scores
from pipeline.stats.inference.intervals import SHARE, EffectiveSize
from pipeline.stats.inference.significance import Scores, paired_tests, with_q_values
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.store.study_results import StudyResults

_EVIDENCE_FOR_GOOD = f"{EVIDENCE}good"
_MIN_PAIRS = 10


class ProbedRun(NamedTuple):
    """The first columns of pair_probes.csv, which name a run of pairs and the probed vectors."""

    run: str
    model: str
    corpus: str
    site: str
    pooling: str


class PairProbeScore(NamedTuple):
    """The other columns, which hold the accuracy of one probe on one paradigm, or on `all`."""

    paradigm: str
    pairs: int
    behaviour: float
    """The model's own accuracy on these pairs."""
    baseline: float
    """The best accuracy among the probe's baselines and the token count."""
    scope: str
    """`layer` for the probe of one layer, or `chosen` for that of each fold's chosen layer."""
    layer: int
    value: float
    ci_low: float
    ci_high: float
    difference: float
    """`value` less `behaviour`."""
    difference_low: float
    difference_high: float
    p: float
    fold_layers: str
    """Each fold's chosen layer, if the scope is `chosen`."""


class _Evidence(NamedTuple):
    """How strongly the linear probes and the baselines take each test example to be good."""

    layers: list[int]
    by_layer: NDArray
    """As (layers, examples), averaged over seeds."""
    fold_layers: list[int]
    """The layer that each fold chose without its test rows."""
    at_fold_layers: NDArray
    """As (examples,), each from the layer that its fold chose."""
    best_layer: int
    """The layer that did best on held-out rows, on average over the folds."""
    of_baselines: NDArray
    """As (baselines, examples)."""


def pair_probes_table(study: StudyResults, draws: int) -> pd.DataFrame:
    """Compares every run of minimal pairs with the probes of the same model."""
    rows: list[tuple[object, ...]] = []
    for run, results in study[SURPRISAL_RESULTS].items():
        settings = results.manifest.settings
        if not settings.pairs:
            continue
        pairs = results.table("pairs")
        for probed, tables in _acceptability_probes(study, run, settings.model):
            rows += [probed + score for score in _score_probes(pairs, tables, draws)]
    table = pd.DataFrame(rows, columns=ProbedRun._fields + PairProbeScore._fields)
    table = with_q_values(table, ["run", "corpus", "site", "pooling", "scope"])
    # Programs may read the other columns by position, so this one comes last.
    table["fold_layers"] = table.pop("fold_layers")
    return table


def _acceptability_probes(
    study: StudyResults, run: str, model: str
) -> Iterator[tuple[ProbedRun, Predictions]]:
    """Finds the model's probes of sentences that have two classes and rank them by `good`."""
    for place, results in study[PROBE_RESULTS].items():
        if place.model != model or place.unit != "sentence":
            continue
        for task in results.manifest.tasks:
            if task.classes != 2:
                continue
            tables = Predictions.read(results, task.file)
            if _EVIDENCE_FOR_GOOD in tables.predictions:
                yield ProbedRun(run, model, place.corpus, task.view.site, task.view.pooling), tables


def _score_probes(
    all_pairs: pd.DataFrame, tables: Predictions, draws: int
) -> Iterator[PairProbeScore]:
    """Scores one task's probes on all the pairs that they were tested on, and on each paradigm."""
    evidence = _read_evidence(tables)
    groups = tables.examples["group"].to_numpy()
    for paradigm, pairs in all_and_each_paradigm(_tested_pairs(all_pairs, tables)):
        if len(pairs) >= _MIN_PAIRS:
            bootstrap = Bootstrap(
                np.arange(len(pairs)),
                draws,
                groups=groups[pairs["good_row"]],
                cross_validated=len(evidence.fold_layers) > 1,
            )
            yield from _score_paradigm(paradigm, pairs, evidence, bootstrap)


def _tested_pairs(pairs: pd.DataFrame, tables: Predictions) -> pd.DataFrame:
    """Keeps the pairs with both sentences among the test examples, at `good_row` and `bad_row`."""
    gold = tables.predictions["gold"][: len(tables.examples)]
    labelled_texts = zip(tables.examples["text"], gold, strict=True)
    row_of = {labelled_text: row for row, labelled_text in enumerate(labelled_texts)}
    pairs = pairs.assign(
        good_row=[row_of.get((text, "good"), -1) for text in pairs["good_text"]],
        bad_row=[row_of.get((text, "bad"), -1) for text in pairs["bad_text"]],
    )
    return pairs[(pairs["good_row"] >= 0) & (pairs["bad_row"] >= 0)]


def _read_evidence(tables: Predictions) -> _Evidence:
    """Arranges the stored evidence, and chooses each fold's layer as probing does."""
    examples, runs, predictions = tables
    by_run = predictions[_EVIDENCE_FOR_GOOD].to_numpy().reshape(len(runs), -1)
    linear_runs = runs[(runs["probe"] == runs["probe"].iloc[0]) & (runs["condition"] == "task")]
    layers = [int(layer) for layer in linear_runs["layer"].unique()]
    by_layer = by_run[linear_runs.index].reshape(len(layers), -1, len(examples)).mean(1)
    held_out_scores = dev_scores(linear_runs, len(layers))
    chosen_indices = held_out_scores.argmax(0)
    is_baseline_run = [is_baseline(condition) for condition in runs["condition"]]
    return _Evidence(
        layers=layers,
        by_layer=by_layer,
        fold_layers=[layers[index] for index in chosen_indices],
        at_fold_layers=by_layer[chosen_indices[examples["fold"]], np.arange(len(examples))],
        best_layer=layers[held_out_scores.mean(1).argmax()],
        of_baselines=by_run[is_baseline_run],
    )


def _score_paradigm(
    paradigm: str, pairs: pd.DataFrame, evidence: _Evidence, bootstrap: Bootstrap
) -> Iterator[PairProbeScore]:
    """Tests each layer's probe, and then the chosen layers' probes, against the model itself."""
    probe_wins = _wins(np.vstack([evidence.by_layer, evidence.at_fold_layers]), pairs)
    scores = _accuracies(np.vstack([probe_wins, pairs["correct"]]), bootstrap)
    probe_scores = scores.take(range(len(probe_wins)))
    model_scores = scores.take([-1])
    accuracies = probe_scores.intervals()

    baseline_accuracies = _wins(evidence.of_baselines, pairs).mean(1)
    best_baseline = pd.Series([*baseline_accuracies, pairs["by_token_count"].mean()]).max()
    fold_layers = ", ".join(str(layer) for layer in evidence.fold_layers)
    for index, test in enumerate(paired_tests(probe_scores, model_scores, bootstrap)):
        is_one_layer = index < len(evidence.layers)
        yield PairProbeScore(
            paradigm=paradigm,
            pairs=len(pairs),
            behaviour=model_scores.draws[0, 0],
            baseline=best_baseline,
            scope="layer" if is_one_layer else "chosen",
            layer=evidence.layers[index] if is_one_layer else evidence.best_layer,
            value=accuracies.value[index],
            ci_low=accuracies.low[index],
            ci_high=accuracies.high[index],
            difference=test.difference,
            difference_low=test.ci_low,
            difference_high=test.ci_high,
            p=test.p,
            fold_layers="" if is_one_layer else fold_layers,
        )


def _wins(evidence: NDArray, pairs: pd.DataFrame) -> NDArray:
    """Scores 1 where the good sentence ranks higher, from (probes, examples) to (probes, pairs).

    A tie counts as half, which is what guessing gets.
    """
    leads = evidence[:, pairs["good_row"]] - evidence[:, pairs["bad_row"]]
    return np.asarray(np.sign(leads) / 2 + 0.5)


def _accuracies(wins: NDArray, bootstrap: Bootstrap) -> Scores:
    """Averages wins of shape (scores, pairs) over the pairs, in each draw."""
    pair_numbers = np.arange(wins.shape[1])
    means = bootstrap.mean(wins, pair_numbers)
    # The wins are doubled, because the exact test counts whole numbers and a tie is a half.
    hits = bootstrap.totals(2 * wins, pair_numbers)
    sample = EffectiveSize(len(pair_numbers), bootstrap.draw_size)
    return Scores(means, means[0, :, None], hits, sample=sample, bounds=SHARE)
