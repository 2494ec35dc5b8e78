"""A structural task, from its table of words and heads to each sentence's scores."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.fitted import Keeper, Probe, ProbeHeader
from pipeline.analyses.probing.compute.labelled import Outcome
from pipeline.analyses.probing.compute.spreading import across_cores
from pipeline.analyses.probing.compute.structural import Parse, fit_structural
from pipeline.analyses.probing.compute.tree_scores import (
    TreeScore,
    chain,
    score_sentence,
    tree_depths,
    tree_distances,
)
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import Checks
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import Predictions, Run, tested_examples
from pipeline.store.cache import NO_CACHE, Arrays, Cache, packed, unpacked
from pipeline.vectors.source import Vectors


def probe_trees(
    source: Vectors,
    table: pd.DataFrame,
    kind: str,
    rounds: list[Splits[NDArray]],
    rank: int,
    settings: ProbeSettings,
    device: torch.device,
    kept: Cache = NO_CACHE,
) -> Outcome:
    """`table` has a row a word, with its head as `label`. `kind` is distance or depth."""
    heads, punctuation = table["label"].to_numpy().astype(int), table["punctuation"].to_numpy()
    sentence_of, forms = table["sentence"].to_numpy(), table["form"].to_numpy()
    measure = tree_distances if kind == "distance" else tree_depths
    parses = {
        number: Parse(np.asarray(words), measure(heads[words]))
        for number, words in table.groupby("sentence").indices.items()
    }
    folds = [
        Splits(*([parses[n] for n in np.unique(sentence_of[part])] for part in rows))
        for rows in rounds
    ]
    tested = [parse for fold in folds for parse in fold.test]

    def scored(predictions: Sequence[NDArray], gold: Sequence[Parse]) -> list[TreeScore]:
        pairs = zip(predictions, gold, strict=True)
        return [
            score_sentence(predicted, parse.gold, punctuation[parse.rows])
            for predicted, parse in pairs
        ]

    def fitted(vectors: Tensor, fold: Splits[list[Parse]], seed: int) -> Arrays:
        (fit,), mean, spread = fit_structural(vectors.to(device), fold, rank, [seed])
        tensors = {"head": fit.projection.T, "shift": fit.shift, "mean": mean, "spread": spread}
        dev, test = _share_found(scored(fit.dev, fold.dev)), scored(fit.test, fold.test)
        facts = packed([dev, fit.converged, test])
        return {name: own.cpu().numpy() for name, own in tensors.items()} | {"facts": facts}

    def of_layer(layer: int, kept: Cache) -> list[list[Arrays]]:
        """By seed and fold."""
        read = source.read(layer, np.arange(len(table)))
        own = kept.under(kind, rank, device.type, read, heads, punctuation, sentence_of)
        return [
            [
                own.under(seed, *rows).get(
                    partial(fitted, torch.from_numpy(read), fold, seed), "probes"
                )
                for rows, fold in zip(rounds, folds, strict=True)
            ]
            for seed in settings.seeds
        ]

    runs, scores = [], []
    keeper = Keeper(settings.kept_layers(source.layers))
    if device.type == "cpu":
        each = across_cores(of_layer, source.layers, len(table) * source.width, kept)
    else:
        each = (of_layer(layer, kept) for layer in source.layers)
    for layer, cells in zip(source.layers, each, strict=True):
        for seed, by_fold in zip(settings.seeds, cells, strict=True):
            dev, converged, tests = zip(*(unpacked(cell["facts"]) for cell in by_fold), strict=True)
            run = Run("structural", "task", layer, seed, fmean(dev))
            runs.append(run._replace(converged=all(converged), fold_dev_scores=list(dev)))
            scores += [TreeScore(*score) for test in tests for score in test]
        header = ProbeHeader(kind=kind, settings=settings, layers=[layer], classes=None)
        dev_scores = [run.dev_score for run in runs[-len(cells) :]]
        first_fold = [by_fold[0] for by_fold in cells]
        keeper.offer(layer, dev_scores, partial(_probe, header, first_fold))
    runs.append(Run("structural", "chain"))
    scores += scored([chain(len(parse.rows), kind == "distance") for parse in tested], tested)

    first_words = [np.array([parse.rows[0] for parse in fold.test]) for fold in folds]
    examples = tested_examples(table.drop(columns=["row", "text"], errors="ignore"), first_words)
    examples = examples.assign(
        example=examples["sentence"],
        words=[forms[parse.rows].tolist() for parse in tested],
        heads=[heads[parse.rows].tolist() for parse in tested],
        punctuation=[punctuation[parse.rows].tolist() for parse in tested],
    )
    columns = {key: [getattr(score, key) for score in scores] for key in TreeScore._fields}
    return Outcome(
        Predictions.of(runs, examples, columns), Checks(), {"structural": keeper.probe()}
    )


def _probe(header: ProbeHeader, seeds: Sequence[Arrays]) -> Probe:
    tensors = {
        name: torch.from_numpy(np.stack([own[name] for own in seeds]))[None]
        for name in ("head", "shift")
    }
    mean, spread = (torch.from_numpy(seeds[0][name]).view(1, 1, -1) for name in ("mean", "spread"))
    return Probe(header, tensors, mean, spread)


def _share_found(scores: Sequence[TreeScore]) -> float:
    return sum(score.found for score in scores) / max(sum(score.total for score in scores), 1)
