"""A task's test predictions, as probing, transfer and fine-tuning store them.

No score is stored. Every answer to every test example is, so scoring can compute any metric and
pair any two runs. `Predictions` holds the three tables that this takes.
"""

import hashlib
from collections.abc import Mapping, Sequence
from math import nan
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pipeline.store.joint_label import join_numbers
from pipeline.store.results import Results

# This, followed by a class's name, is the column that ranks the examples for that class's AUROC.
EVIDENCE = "evidence_"
# The columns of a task's table that are stored with its test examples, if it has them.
_EXAMPLE_COLUMNS = ("row", "sentence", "text", "group", "digest", "context", "passage")
# The columns that identify a run, which are repeated beside each of its predictions.
_RUN_TYPES = {"probe": "category", "condition": "category", "layer": "Int16", "seed": "Int64"}


class Run(NamedTuple):
    """One probe at one layer with one seed. A baseline has no layer, and a convex probe no seed."""

    probe: str
    condition: str
    """`task` for the real labels, `control` for the control task, or a baseline's name."""
    layer: int | None = None
    seed: int | None = None
    dev_score: float = nan
    """How well it did on held-out rows. Higher is better, so a loss is negated."""
    l2: float = nan
    """The strength of its penalty."""
    converged: bool = True
    fold_dev_scores: Sequence[float] = ()
    """Each fold's part of `dev_score`, which is their mean. It is empty if folds do not choose."""
    choice_shares: Sequence[float] = ()
    """By fold, how often other held-out rows would have chosen this layer."""


def text_digest(text: str) -> int:
    """Compute the 64-bit number by which results identify a sentence.

    It ignores case and spacing, because a task may change both.
    """
    letters = "".join(text.casefold().split())
    digest = hashlib.blake2b(letters.encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def tested_examples(table: pd.DataFrame, tests: Sequence[NDArray]) -> pd.DataFrame:
    """Make the table of a task's test examples, fold after fold.

    Args:
        table: All the task's examples.
        tests: The positions in `table` of each fold's test rows. A test split is a single fold.

    Returns:
        A row for each test example, with its position in `table` as `example`, and its `fold`.
    """
    rows = np.concatenate(tests)
    columns = {name: table[name].to_numpy()[rows] for name in _EXAMPLE_COLUMNS if name in table}
    folds = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    return pd.DataFrame({"example": rows, **columns, "fold": folds})


class Answers(NamedTuple):
    """One run's answers to all the test examples."""

    run: Run
    predicted: NDArray
    """Class numbers or values, as (examples,). A joint label's are (examples, columns)."""
    bits: NDArray
    """−log₂ of the probability that was given to the right class, as (examples,), or NaN."""
    evidence: NDArray
    """Higher where a class is likelier, as (examples, classes). Without AUROC, (examples, 0)."""

    @classmethod
    def from_outputs(cls, run: Run, outputs: NDArray, ranked: bool = False) -> Self:
        """Make the answers of a run that gives no probabilities.

        Args:
            run: Whose answers they are.
            outputs: The answers as (examples,), or the evidence as (examples, classes).
            ranked: Whether to store that evidence, which AUROC needs.
        """
        predicted = outputs.argmax(1) if outputs.ndim == 2 else outputs
        bits = np.full(len(outputs), nan, np.float32)
        evidence = outputs if ranked else np.empty((len(outputs), 0))
        return cls(run, predicted, bits, evidence.astype(np.float32))

    @classmethod
    def from_values(cls, run: Run, values: NDArray) -> Self:
        """Make the answers of a regression, from values as (examples,) or (examples, columns)."""
        bits = np.full(len(values), nan, np.float32)
        return cls(run, values, bits, np.empty((len(values), 0), np.float32))


class Predictions(NamedTuple):
    """All the answers to one task."""

    examples: pd.DataFrame
    """A row for each test example, as `tested_examples` makes it."""
    runs: pd.DataFrame
    """A row for each `Run`. Those of one probe and condition go by layer, and then by seed."""
    predictions: pd.DataFrame
    """A row for each run and example: all the examples for the first run, then for the next.

    Labels and answers stand under `gold` and `predicted`. A joint label has a pair for each of its
    columns instead, such as `gold_latitude` and `predicted_latitude`.
    """

    @classmethod
    def from_columns(
        cls, runs: Sequence[Run], examples: pd.DataFrame, columns: Mapping[str, ArrayLike]
    ) -> Self:
        """Assemble the tables from `columns`, which hold the answers as (runs × examples,)."""
        run_table = pd.DataFrame(runs).astype(_RUN_TYPES)
        run_of_row = np.repeat(np.arange(len(runs)), len(examples))
        predictions = run_table[list(_RUN_TYPES)].iloc[run_of_row].reset_index(drop=True)
        predictions = predictions.assign(example=np.tile(examples["example"], len(runs)), **columns)
        return cls(examples, run_table, predictions)

    @classmethod
    def from_answers(
        cls,
        answers: Sequence[Answers],
        gold: Sequence[NDArray],
        examples: pd.DataFrame,
        classes: Sequence[str] | None,
        label_columns: Sequence[str] = (),
    ) -> Self:
        """Assemble the tables of a classification or a regression.

        Args:
            answers: Those of each run.
            gold: The labels of each run, as class numbers or values. A control task has its own.
            examples: The test examples.
            classes: The name of each class number, or None for a regression.
            label_columns: The names of a joint label's columns.
        """
        predicted = [answer.predicted for answer in answers]
        columns: dict[str, ArrayLike] = {}
        for role, by_run in (("gold", gold), ("predicted", predicted)):
            if label_columns:
                names = [f"{role}_{column}" for column in label_columns]
                columns.update(zip(names, np.concatenate(by_run).T, strict=True))
            else:
                columns[role] = _label_column(by_run, classes)
        columns["bits"] = np.concatenate([answer.bits for answer in answers])
        evidence = np.concatenate([answer.evidence for answer in answers])
        evidence_by_class = list(zip(classes or (), evidence.T, strict=False))
        if len(evidence_by_class) == 2:
            # One class's ranking is the other's in reverse, so the second will do.
            del evidence_by_class[0]
        for name, column in evidence_by_class:
            columns[EVIDENCE + name] = column
        return cls.from_columns([answer.run for answer in answers], examples, columns)

    @classmethod
    def read(cls, results: Results, prefix: str) -> Self:
        """Read the tables that were stored under the names that `tables_by_name` gave them."""
        return cls._make(results.table(f"{prefix}_{name}") for name in cls._fields)

    def values(self, role: Literal["gold", "predicted"]) -> NDArray:
        """Read a regression's numbers as (runs × examples,), or (runs × examples, columns)."""
        if role in self.predictions:
            return np.asarray(self.predictions[role], float)
        return np.asarray(self.predictions.filter(regex=f"^{role}_"), float)

    @property
    def gold(self) -> pd.Series:
        """The real label of each test example. A joint label is given as its text."""
        if "gold" in self.predictions:
            return self.predictions["gold"][: len(self.examples)]
        return pd.Series([join_numbers(row) for row in self.values("gold")[: len(self.examples)]])

    def tables_by_name(self, prefix: str) -> dict[str, pd.DataFrame]:
        """Give the tables the names to store them under, which begin with `prefix`."""
        return {f"{prefix}_{name}": table for name, table in self._asdict().items()}


def _label_column(by_run: Sequence[NDArray], classes: Sequence[str] | None) -> ArrayLike:
    """Join the labels of all runs into one column, in which class numbers become names."""
    labels = np.concatenate(by_run)
    column: ArrayLike = (
        pd.Categorical.from_codes(labels.astype(int), classes) if classes else labels
    )
    return column


class WordPlace(NamedTuple):
    """The columns of a task's table that say where in its sentence an example's words lie."""

    position: int
    """That of the first word, from 0."""
    sentence_length: int
    """In words."""
    before: str
    """The word before them, or "" at the start of the sentence."""
    after: str
    """The word after them, or "" at its end."""

    @classmethod
    def from_range(cls, words: Sequence[str], start: int, end: int) -> Self:
        """Describe the place of `words[start:end]`."""
        before = words[start - 1] if start else ""
        after = words[end] if end < len(words) else ""
        return cls(start, len(words), before, after)


def sentence_digests(examples: pd.DataFrame) -> NDArray:
    """Identify each example's sentence. One that points into its sentence has that stored."""
    if "digest" in examples:
        return np.asarray(examples["digest"])
    return np.array([text_digest(text) for text in examples["text"]])
