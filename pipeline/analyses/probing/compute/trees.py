"""A structural task, from its table of words and heads to each sentence's scores.

A probe is fitted for each layer, seed and fold, and each such cell is cached. The baseline is the
chain, in which every word hangs on the one before it.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.header import ProbeHeader
from pipeline.analyses.probing.compute.keeper import Keeper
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
from pipeline.store.cache import NO_CACHE, Arrays, Cache, pack, unpack
from pipeline.vectors.source import Vectors


def probe_trees(
    source: Vectors,
    table: pd.DataFrame,
    kind: str,
    rounds: list[Splits[NDArray]],
    rank: int,
    settings: ProbeSettings,
    device: torch.device,
    cache: Cache = NO_CACHE,
) -> Outcome:
    """Probe every layer for the distances or the depths of a treebank's words.

    Args:
        source: A vector for each row of `table`.
        table: A row for each word, with `sentence`, `form`, `punctuation`, and its head as `label`.
        kind: distance or depth.
        rounds: The rows of train, dev and test: one division, or one for each fold.
        rank: That of the projection.
        settings: They give the seeds, and the layers whose probes are returned.
        device: Where the probes are trained.
        cache: Where fits are reused from, and written to.
    """
    task = _TreeTask(table, kind, rounds)
    fit_layer = partial(task.fit_layer, source, rank, settings.seeds, device)
    if device.type == "cpu":
        layer_cells = across_cores(fit_layer, source.layers, len(table) * source.width, cache)
    else:
        layer_cells = (fit_layer(layer, cache) for layer in source.layers)

    runs = []
    scores = []
    keeper = Keeper(settings.kept_layers(source.layers))
    for layer, cells_by_seed in zip(source.layers, layer_cells, strict=True):
        dev_scores = []
        for seed, cells in zip(settings.seeds, cells_by_seed, strict=True):
            run, test_scores = _read_folds(layer, seed, cells)
            runs.append(run)
            scores += test_scores
            dev_scores.append(run.dev_score)
        header = ProbeHeader(kind=kind, settings=settings, layers=[layer], classes=None)
        first_folds = [cells[0] for cells in cells_by_seed]
        keeper.offer(layer, dev_scores, partial(_probe_of_layer, header, first_folds))
    runs.append(Run("structural", "chain"))
    scores += task.chain_scores()

    columns = {}
    for field in TreeScore._fields:
        columns[field] = [getattr(score, field) for score in scores]
    predictions = Predictions.from_columns(runs, task.examples(), columns)
    return Outcome(predictions, Checks(), {"structural": keeper.probe()})


class _TreeTask:
    """A treebank's gold distances or depths, divided into folds."""

    def __init__(self, table: pd.DataFrame, kind: str, rounds: list[Splits[NDArray]]) -> None:
        self.table = table
        self.kind = kind
        self.rounds = rounds
        self.heads = table["label"].to_numpy().astype(int)
        self.punctuation = table["punctuation"].to_numpy()
        self.sentence_numbers = table["sentence"].to_numpy()

        measure = tree_distances if kind == "distance" else tree_depths
        parses = {}
        for number, word_rows in table.groupby("sentence").indices.items():
            parses[number] = Parse(np.asarray(word_rows), measure(self.heads[word_rows]))
        self.folds: list[Splits[list[Parse]]] = []
        self.test_parses: list[Parse] = []
        for rows in rounds:
            splits = []
            for word_rows in rows:
                numbers = np.unique(self.sentence_numbers[word_rows])
                splits.append([parses[number] for number in numbers])
            self.folds.append(Splits(*splits))
            self.test_parses += self.folds[-1].test

    def fit_layer(
        self,
        source: Vectors,
        rank: int,
        seeds: Sequence[int],
        device: torch.device,
        layer: int,
        cache: Cache,
    ) -> list[list[Arrays]]:
        """Return one layer's cells by seed and fold, fitting those that the cache lacks."""
        vectors = source.read(layer, np.arange(len(self.table)))
        layer_cache = cache.under(
            self.kind, rank, device.type, vectors, self.heads, self.punctuation
        ).under(self.sentence_numbers)
        cells_by_seed = []
        for seed in seeds:
            cells = []
            for rows, fold in zip(self.rounds, self.folds, strict=True):
                fit = partial(self._fit_cell, torch.from_numpy(vectors), device, fold, rank, seed)
                cells.append(layer_cache.under(seed, *rows).get(fit, "probes"))
            cells_by_seed.append(cells)
        return cells_by_seed

    def _fit_cell(
        self, vectors: Tensor, device: torch.device, fold: Splits[list[Parse]], rank: int, seed: int
    ) -> Arrays:
        """Fit one probe, and return its tensors with its scores packed as `facts`."""
        (fit,), mean, spread = fit_structural(vectors.to(device), fold, rank, [seed])
        tensors = {"head": fit.projection.T, "shift": fit.shift, "mean": mean, "spread": spread}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        facts = {
            "dev_score": _share_found(self._score(fit.dev, fold.dev)),
            "converged": fit.converged,
            "test_scores": self._score(fit.test, fold.test),
        }
        return arrays | {"facts": pack(facts)}

    def _score(self, predictions: Sequence[NDArray], parses: Sequence[Parse]) -> list[TreeScore]:
        """Score each sentence's predictions against its tree."""
        scores = []
        for predicted, parse in zip(predictions, parses, strict=True):
            scores.append(score_sentence(predicted, parse.gold, self.punctuation[parse.rows]))
        return scores

    def chain_scores(self) -> list[TreeScore]:
        """Score the baseline on every test sentence."""
        chains = [chain(len(parse.rows), self.kind == "distance") for parse in self.test_parses]
        return self._score(chains, self.test_parses)

    def examples(self) -> pd.DataFrame:
        """Return a row for each test sentence, with its words and its gold tree."""
        first_words = []
        for fold in self.folds:
            first_words.append(np.array([parse.rows[0] for parse in fold.test]))
        table = self.table.drop(columns=["row", "text"], errors="ignore")
        examples = tested_examples(table, first_words)
        forms = self.table["form"].to_numpy()
        return examples.assign(
            example=examples["sentence"],
            words=[forms[parse.rows].tolist() for parse in self.test_parses],
            heads=[self.heads[parse.rows].tolist() for parse in self.test_parses],
            punctuation=[self.punctuation[parse.rows].tolist() for parse in self.test_parses],
        )


def _read_folds(layer: int, seed: int, cells: Sequence[Arrays]) -> tuple[Run, list[TreeScore]]:
    """Join the folds of one layer and seed into a run, and the scores of its test sentences."""
    folds = [unpack(cell["facts"]) for cell in cells]
    dev_scores = [fold["dev_score"] for fold in folds]
    run = Run(
        "structural",
        "task",
        layer,
        seed,
        dev_score=fmean(dev_scores),
        converged=all(fold["converged"] for fold in folds),
        fold_dev_scores=dev_scores,
    )
    test_scores = []
    for fold in folds:
        test_scores += [TreeScore(*score) for score in fold["test_scores"]]
    return run, test_scores


def _probe_of_layer(header: ProbeHeader, seed_cells: Sequence[Arrays]) -> Probe:
    """Join one cell of each seed into a probe."""
    tensors = {}
    for name in ("head", "shift"):
        tensors[name] = torch.from_numpy(np.stack([cell[name] for cell in seed_cells]))[None]
    mean = torch.from_numpy(seed_cells[0]["mean"]).view(1, 1, -1)
    spread = torch.from_numpy(seed_cells[0]["spread"]).view(1, 1, -1)
    return Probe(header, tensors, mean, spread)


def _share_found(scores: Sequence[TreeScore]) -> float:
    """Return the share of all gold edges, or roots, that were predicted."""
    total = sum(score.total for score in scores)
    return sum(score.found for score in scores) / max(total, 1)
