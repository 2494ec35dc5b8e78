"""A structural task, from its table of words and heads to each sentence's scores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.evaluation.splits import Splits
from pipeline.evaluation.stored import Predictions, Run, tested_examples
from pipeline.probes.fitted import Keeper, Probe, ProbeHeader
from pipeline.probes.labelled import Outcome
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import Checks
from pipeline.probes.structural import Parse, StructuralFit, fit_structural
from pipeline.probes.tree_scores import (
    TreeScore,
    chain,
    score_sentence,
    tree_depths,
    tree_distances,
)
from pipeline.vectors.source import Vectors


def probe_trees(
    source: Vectors,
    table: pd.DataFrame,
    kind: str,
    rounds: list[Splits[NDArray]],
    rank: int,
    settings: ProbeSettings,
    device: torch.device,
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

    runs, scores, seeds = [], [], settings.seeds
    keeper = Keeper(settings.kept_layers(source.layers))
    for layer in source.layers:
        vectors = torch.from_numpy(source.read(layer, np.arange(len(table)))).to(device)
        dev: dict[int, list[float]] = defaultdict(list)
        test: dict[int, list[TreeScore]] = defaultdict(list)
        converged = defaultdict(list)
        for fold in folds:
            fits, *scale = fit_structural(vectors, fold, rank, seeds)
            for seed, fit in zip(seeds, fits, strict=True):
                dev[seed].append(_share_found(scored(fit.dev, fold.dev)))
                test[seed] += scored(fit.test, fold.test)
                converged[seed].append(fit.converged)
            if fold is folds[0]:
                header = ProbeHeader(kind=kind, settings=settings, layers=[layer], classes=None)
                first = [dev[seed][0] for seed in seeds]
                keeper.offer(layer, first, partial(_probe, header, fits, *scale))
        for seed in seeds:
            run = Run("structural", "task", layer, seed, fmean(dev[seed]))
            runs.append(run._replace(converged=all(converged[seed]), fold_dev_scores=dev[seed]))
            scores += test[seed]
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


def _probe(
    header: ProbeHeader, fits: Sequence[StructuralFit], mean: torch.Tensor, spread: torch.Tensor
) -> Probe:
    tensors = {
        "head": torch.stack([fit.projection.T for fit in fits])[None].cpu(),
        "shift": torch.stack([fit.shift for fit in fits])[None].cpu(),
    }
    return Probe(header, tensors, mean.view(1, 1, -1).cpu(), spread.view(1, 1, -1).cpu())


def _share_found(scores: Sequence[TreeScore]) -> float:
    return sum(score.found for score in scores) / max(sum(score.total for score in scores), 1)
