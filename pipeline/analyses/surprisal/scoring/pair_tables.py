"""Minimal pairs: a model's accuracy, and that of its layers' probes on the same pairs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.analyses.surprisal.scoring.pair_tests import accuracy_test, read_pair_scores
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.stats.conventions import is_baseline
from pipeline.stats.inference.bootstrap import Bootstrap, wilson
from pipeline.stats.inference.curves import dev_scores
from pipeline.stats.inference.intervals import SHARE, Sample
from pipeline.stats.inference.significance import Scores, corrected, paired_tests
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.store.scores import ALPHA, Tables
from pipeline.store.study_results import StudyResults

_PAIRS = (
    "run model masking bos level name phenomenon correct pairs value ci_low ci_high human "
    "by_token_count p"
)
_PROBES = (
    "run model corpus pooling paradigm pairs behaviour baseline scope layer value ci_low ci_high "
    "difference difference_low difference_high p fold_layers"
)
_FEWEST_PAIRS = 10
_Row = tuple[object, ...]


def pair_tables(study: StudyResults, draws: int) -> Tables:
    rows: list[_Row] = []
    probed: list[_Row] = []
    for name, results in study[SURPRISAL_RESULTS].items():
        manifest, settings = results.manifest, results.manifest.settings
        if not settings.pairs:
            continue
        pairs = read_pair_scores(results)
        pairs["human"] = pairs["paradigm"].map(manifest.human).astype(float)
        masking = "" if manifest.model.causal else settings.masking
        rows += [(name, settings.model, masking, settings.bos, *row) for row in _accuracies(pairs)]
        for place, probes in study[PROBE_RESULTS].items():
            for task in probes.manifest.tasks:
                if (place.model, place.unit, task.classes) == (settings.model, "sentence", 2):
                    keys = name, place.model, place.corpus, task.view.name
                    tables = Predictions.read(probes, task.file)
                    probed += [keys + row for row in _beside_probes(pairs, tables, draws)]
    accuracies = pd.DataFrame(rows, columns=_PAIRS.split()).astype({"p": float})
    accuracies["q"] = corrected(accuracies.dropna(subset="p"), ["run", "level"])["q"]
    accuracies["significant"] = accuracies["q"] < ALPHA
    beside = pd.DataFrame(probed, columns=_PROBES.split())
    beside = corrected(beside, ["run", "corpus", "pooling", "scope"])
    # Programs may read the columns by position, so the newest one comes last.
    beside["fold_layers"] = beside.pop("fold_layers")
    return {"pairs": accuracies, "pair_probes": beside}


def _accuracies(pairs: pd.DataFrame) -> Iterator[_Row]:
    pairs = pairs.assign(all="all")
    for level in ("all", "phenomenon", "paradigm"):
        for name, own in pairs[pairs[level] != ""].groupby(level):
            phenomenon = "" if level == "all" else own["phenomenon"].iloc[0]
            counts = int(own["correct"].sum()), len(own)
            yield (
                level,
                name,
                phenomenon,
                *counts,
                *wilson(*counts),
                own["human"].mean(skipna=False),
                own["by_token_count"].mean(),
                accuracy_test(own),
            )


def _beside_probes(pairs: pd.DataFrame, tables: Predictions, draws: int) -> Iterator[_Row]:
    """On the pairs that the probe was tested on. It is right where it ranks the good one higher."""
    examples, runs, predictions = tables
    if f"{EVIDENCE}good" not in predictions:
        return
    gold = predictions["gold"][: len(examples)]
    place = {key: at for at, key in enumerate(zip(examples["text"], gold, strict=True))}
    for side in ("good", "bad"):
        pairs = pairs.assign(
            **{side: [place.get((own, side), -1) for own in pairs[f"{side}_text"]]}
        )
    pairs = pairs[(pairs[["good", "bad"]] >= 0).all(axis=1)]
    evidence = predictions[f"{EVIDENCE}good"].to_numpy().reshape(len(runs), -1)
    plain = runs[(runs["probe"] == runs["probe"].iloc[0]) & (runs["condition"] == "task")]
    layers = [int(layer) for layer in plain["layer"].unique()]
    by_layer = evidence[plain.index].reshape(len(layers), -1, len(examples)).mean(1)
    held_out_scores = dev_scores(plain, len(layers))
    chosen = held_out_scores.argmax(0)
    best = by_layer[chosen[examples["fold"]], np.arange(len(examples))]
    cues = evidence[[is_baseline(condition) for condition in runs["condition"]]]
    scopes = [("layer", layer) for layer in layers] + [
        ("chosen", layers[held_out_scores.mean(1).argmax()])
    ]
    each_folds_layer = ", ".join(str(layers[index]) for index in chosen)
    parts = list(pairs.groupby("paradigm")) if pairs["paradigm"].nunique() > 1 else []
    for paradigm, own in [("all", pairs), *parts]:
        if len(own) < _FEWEST_PAIRS:
            continue
        numbers = np.arange(len(own))
        groups = examples["group"].to_numpy()[own["good"]]
        bootstrap = Bootstrap(numbers, draws, groups=groups, cross_validated=len(chosen) > 1)
        wins = np.vstack([_wins(np.vstack([by_layer, best]), own), own["correct"]])
        means = bootstrap.mean(wins, numbers)
        hits, sample = bootstrap.totals(2 * wins, numbers), Sample(len(own), bootstrap.drawn)
        scores = Scores(means, means[0, :, None], hits, sample=sample, bounds=SHARE)
        of_probes = scores.take(range(len(scopes)))
        tests = paired_tests(of_probes, scores.take([-1]), bootstrap)
        baseline = pd.Series([*_wins(cues, own).mean(1), own["by_token_count"].mean()]).max()
        for scope, *score, test in zip(scopes, *of_probes.intervals(), tests, strict=True):
            fold_layers = each_folds_layer if scope[0] == "chosen" else ""
            yield paradigm, len(own), means[0, -1], baseline, *scope, *score, *test, fold_layers


def _wins(evidence: NDArray, pairs: pd.DataFrame) -> NDArray:
    """A tie counts as half, which is what guessing gets."""
    return np.asarray(np.sign(evidence[:, pairs["good"]] - evidence[:, pairs["bad"]]) / 2 + 0.5)
