"""Checks whether labelled examples can be learned, and what would distort their scores.

A task that cannot be learned at all raises `Unsupported`. A lesser fault, such as a sentence that
is in both train and test, gives a `Caution` that is shown beside the task's scores.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from sys import intern

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.splitting.near_duplicates import representatives
from pipeline.stats.splitting.splits import SHARES
from pipeline.stats.splitting.strays import stray_warning
from pipeline.store.joint_label import label_values, split_numbers

# If one class has more than this share, always answering it is hard to beat in accuracy, and a
# real signal goes unseen.
_SKEWED_SHARE_OF_TWO = 0.55
_SKEWED_SHARE_OF_MORE = 0.5


class Unsupported(Exception):
    """The corpus cannot give this task. The message is the reason that users see."""


@dataclass(frozen=True)
class Caution:
    """A caution is a reason to doubt a task's scores."""

    kind: str
    """Its heading in warnings.csv."""
    message: str
    of_splits: bool = False
    """Whether it is about the splits, and so does not hold where folds replace them."""


def is_skewed(labels: Iterable[Hashable]) -> bool:
    """Tell whether one class is so common that accuracy would be a poor metric."""
    counts = Counter(labels)
    max_share = _SKEWED_SHARE_OF_TWO if len(counts) == 2 else _SKEWED_SHARE_OF_MORE
    return max(counts.values()) > max_share * counts.total()


def vet(
    examples: Iterable[tuple[str, str, str]], classification: bool, columns: Sequence[str] = ()
) -> list[Caution]:
    """List what would distort a task's scores.

    Args:
        examples: Each example's text, label and split. They are read once, and may be a stream.
        classification: Whether the labels are classes. Otherwise they are numbers.
        columns: The names of a joint label's columns.

    Raises:
        Unsupported: If nothing can be learned from the examples.
    """
    label_counts: dict[str, Counter[str]] = {split: Counter() for split in SHARES}
    first_split_of_text: dict[str, str] = {}
    shared_texts = set()
    values = []
    texts_of_values = []
    for text, label, split in examples:
        label_counts[split][label] += 1
        if not classification:
            values += split_numbers(label)
            # Interning lets the words of a sentence share one copy of its text.
            texts_of_values.append(intern(text))
        if first_split_of_text.setdefault(text, split) != split:
            shared_texts.add(text)

    example_count = sum(counts.total() for counts in label_counts.values())
    labels: set[str] = set().union(*label_counts.values())
    too_many_classes = _too_many_classes(len(labels), example_count) if classification else None
    _require_learnable(label_counts, example_count, too_many_classes)
    if columns:
        _require_varying_columns(label_values(label_counts["train"]), columns)

    cautions = [] if classification else _stray_labels(values, texts_of_values, columns)
    if too_many_classes:
        message = f"Most classes are too rare to learn: {too_many_classes}."
        cautions.append(Caution("labels", message))
    if shared_texts:
        message = f"{len(shared_texts)} sentences are shared between splits."
        cautions.append(Caution("shared sentences", message, of_splits=True))
    cautions += _shared_near_duplicates(first_split_of_text)
    if classification:
        cautions += _untrained_classes(labels, label_counts["train"])
        cautions += _lookalike_classes(label_counts["train"])
        cautions += _single_test_class(label_counts["test"])
    return cautions


def conflicts(examples: Iterable[tuple[Hashable, str]]) -> list[Caution]:
    """Warn if the same input has different classes.

    Args:
        examples: What each example points at, such as a text or a word in a text, and its class.
    """
    # Only the hashes of the inputs are stored, so that a stream of texts need not stay in memory.
    first_label_of_input: dict[int, str] = {}
    conflicting_inputs = set()
    for model_input, label in examples:
        input_hash = hash(model_input)
        if first_label_of_input.setdefault(input_hash, intern(label)) != label:
            conflicting_inputs.add(input_hash)
    if not conflicting_inputs:
        return []
    message = (
        f"{len(conflicting_inputs):,} texts or words have conflicting labels, which no probe can "
        "tell apart. If a label is about one word, or a pair of texts, see `target_column` and "
        "`second_text_column`."
    )
    return [Caution("conflicting labels", message)]


def _too_many_classes(class_count: int, example_count: int) -> str | None:
    """Say that there are too many classes, or return None if there are not.

    A class with five examples or fewer seldom reaches every split.
    """
    if class_count < max(10, example_count / 5):
        return None
    return (
        f"it has {class_count:,} different values in {example_count:,} examples. If it is an id "
        "or free text, see `label_columns`"
    )


def _require_learnable(
    label_counts: dict[str, Counter[str]], example_count: int, too_many_classes: str | None
) -> None:
    """Refuse a task with an empty split, with test classes that train lacks, or with one label."""
    for split, counts in label_counts.items():
        if not counts:
            raise Unsupported(
                too_many_classes or f"its {example_count} examples leave the {split} split empty"
            )
    train_counts = label_counts["train"]
    test_counts = label_counts["test"]
    learnable_rows = sum(count for label, count in test_counts.items() if label in train_counts)
    if too_many_classes and learnable_rows < test_counts.total() / 10:
        raise Unsupported(too_many_classes)
    if len(train_counts) == 1:
        (label,) = train_counts
        raise Unsupported(f"its training rows all have one label, '{label}'")


def _require_varying_columns(train_values: NDArray, columns: Sequence[str]) -> None:
    """Refuse a joint label with a constant column, which has no R², from (rows, columns)."""
    for column, extent in zip(columns, np.ptp(train_values, axis=0), strict=True):
        if not extent:
            raise Unsupported(f"its training rows all have one value in the column '{column}'")


def _stray_labels(values: list[float], texts: list[str], columns: Sequence[str]) -> list[Caution]:
    """Warn of stray numbers. `values` holds the numbers of one example after another."""
    prefixes = [f"{column}: " for column in columns] or [""]
    cautions = []
    for prefix, column_values in zip(prefixes, np.reshape(values, (len(texts), -1)).T, strict=True):
        message = stray_warning(column_values, texts)
        if message:
            cautions.append(Caution("stray labels", prefix + message))
    return cautions


def _shared_near_duplicates(split_of_text: dict[str, str]) -> list[Caution]:
    """Warn of near-duplicates in different splits. Only splits that the corpus gave have them."""
    shared = set()
    for text, representative in representatives(split_of_text).items():
        if split_of_text[text] != split_of_text[representative]:
            shared.add(representative)
    if not shared:
        return []
    message = (
        f"{len(shared):,} sentences recur in another split, with only their case, spacing or "
        "punctuation changed."
    )
    return [Caution("shared sentences", message, of_splits=True)]


def _untrained_classes(classes: set[str], train_counts: Counter[str]) -> list[Caution]:
    """Warn of classes that train lacks."""
    untrained = sorted(classes - set(train_counts))
    if not untrained:
        return []
    quoted = [f"'{label}'" for label in untrained[:5]]
    if len(untrained) > 5:
        quoted.append("...")
    message = f"Classes in dev or test but not in train: {', '.join(quoted)}."
    return [Caution("labels", message, of_splits=True)]


def _lookalike_classes(train_counts: Counter[str]) -> list[Caution]:
    """Warn of classes that are probably one class in several spellings."""
    spelling_counts = Counter(normalise_label(label) for label in train_counts)
    lookalikes = [label for label in train_counts if spelling_counts[normalise_label(label)] > 1]
    if not lookalikes:
        return []
    examples = ", ".join(sorted(lookalikes)[:6])
    message = f"Classes that differ only by case, width, a full stop or '.0': {examples}."
    return [Caution("labels", message)]


def _single_test_class(test_counts: Counter[str]) -> list[Caution]:
    """Warn if all test rows have the same class."""
    if len(test_counts) != 1:
        return []
    (label,) = test_counts
    message = f"Every test row has the label '{label}', so scores say little."
    return [Caution("labels", message, of_splits=True)]


def normalise_label(label: str) -> str:
    """Remove the differences of case and width, and a full stop or `.0` at the end."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    # pandas writes 1 as 1.0 in a column that has a gap, so joined files can hold both.
    return re.sub(r"\.0*$", "", folded)
