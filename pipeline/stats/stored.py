"""A task's test predictions, as probing and fine-tuning store them."""

import hashlib
from collections.abc import Mapping, Sequence
from math import nan
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pipeline.store.results import Results

# With a class's name, the column that ranks the examples by how likely they are to be of it.
EVIDENCE = "evidence_"
_EXAMPLE_COLUMNS = ("row", "sentence", "text", "group", "digest", "context", "passage")
_RUN_TYPES = {"probe": "category", "condition": "category", "layer": "Int16", "seed": "Int64"}


class Run(NamedTuple):
    """One probe at one layer. A baseline has no layer, and a convex probe no seed."""

    probe: str
    condition: str
    layer: int | None = None
    seed: int | None = None
    dev_score: float = nan
    l2: float = nan
    converged: bool = True
    fold_dev_scores: Sequence[float] = ()
    """What `dev_score` is the mean of, if the run has layers to choose from."""
    choice_shares: Sequence[float] = ()
    """By fold, how often other held-out rows would have chosen this layer."""


def text_digest(text: str) -> int:
    """How results name a sentence, whatever its case and spacing, which tasks may change."""
    digest = hashlib.blake2b("".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def tested_examples(table: pd.DataFrame, tests: Sequence[NDArray]) -> pd.DataFrame:
    """From all of a task's examples, and each fold's test rows among them."""
    rows = np.concatenate(tests)
    kept = {name: table[name].to_numpy()[rows] for name in _EXAMPLE_COLUMNS if name in table}
    fold = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    return pd.DataFrame({"example": rows, **kept, "fold": fold})


class Answers(NamedTuple):
    """One run's, by test example."""

    run: Run
    predicted: NDArray
    bits: NDArray
    evidence: NDArray
    """(examples, classes), higher where the class is likelier; or (examples, 0)."""

    @classmethod
    def of(cls, run: Run, outputs: NDArray, ranked: bool = False) -> Self:
        """From values, or from the evidence for each class."""
        predicted = outputs.argmax(1) if outputs.ndim == 2 else outputs
        evidence = outputs if ranked else np.empty((len(outputs), 0))
        return cls(run, predicted, np.full(len(outputs), nan, np.float32), evidence.astype("f4"))


class Predictions(NamedTuple):
    examples: pd.DataFrame
    runs: pd.DataFrame
    predictions: pd.DataFrame
    """Every example for each run in turn."""

    @classmethod
    def of(
        cls, runs: Sequence[Run], examples: pd.DataFrame, columns: Mapping[str, ArrayLike]
    ) -> Self:
        """`columns` are those of `predictions` that hold the answers."""
        run_table = pd.DataFrame(runs).astype(_RUN_TYPES)
        each_run = np.repeat(np.arange(len(runs)), len(examples))
        predictions = run_table[list(_RUN_TYPES)].iloc[each_run].reset_index(drop=True)
        predictions = predictions.assign(example=np.tile(examples["example"], len(runs)), **columns)
        return cls(examples, run_table, predictions)

    @classmethod
    def of_answers(
        cls,
        answers: Sequence[Answers],
        gold: Sequence[NDArray],
        examples: pd.DataFrame,
        classes: Sequence[str] | None,
    ) -> Self:
        """`gold` has each run's labels, as class numbers or values."""
        runs, *parts = zip(*answers, strict=True)
        labels, predicted, bits, evidence = map(np.concatenate, (gold, *parts))
        columns = {
            name: pd.Categorical.from_codes(values.astype(int), classes) if classes else values
            for name, values in (("gold", labels), ("predicted", predicted))
        }
        # Only the order within a column counts, so of two classes the second will do.
        ranked = list(zip(classes or (), evidence.T, strict=False))
        ranked = ranked[1:] if len(ranked) == 2 else ranked
        columns |= {"bits": bits} | {EVIDENCE + name: column for name, column in ranked}
        return cls.of(runs, examples, columns)

    @classmethod
    def read(cls, results: Results, prefix: str) -> Self:
        return cls(*(results.table(f"{prefix}_{name}") for name in cls._fields))

    def named(self, prefix: str) -> dict[str, pd.DataFrame]:
        return {f"{prefix}_{name}": table for name, table in self._asdict().items()}


class WordPlace(NamedTuple):
    """The columns that say where in its sentence an example's words lie."""

    position: int
    sentence_length: int
    before: str
    after: str

    @classmethod
    def of(cls, words: Sequence[str], start: int, end: int) -> Self:
        before = words[start - 1] if start else ""
        return cls(start, len(words), before, words[end] if end < len(words) else "")
