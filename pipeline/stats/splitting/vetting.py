"""Whether labelled examples can be learned, and what would skew their scores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from sys import intern

import numpy as np

from pipeline.stats.splitting.near_duplicates import representatives
from pipeline.stats.splitting.splits import SHARES
from pipeline.stats.splitting.strays import stray_warning

# Where one class has more than this share, a probe that always gives it is hard to beat in
# accuracy, and a real signal goes unseen.
_SKEWED_SHARE_OF_TWO, _SKEWED_SHARE = 0.55, 0.5


class Unsupported(Exception):
    """The corpus cannot give this task. The message is the reason that users see."""


@dataclass(frozen=True)
class Caution:
    kind: str
    """Its heading in warnings.csv."""
    message: str
    of_splits: bool = False
    """Whether it is about the splits, and so does not hold where folds replace them."""


def is_skewed(labels: Iterable[Hashable]) -> bool:
    counts = Counter(labels)
    share = _SKEWED_SHARE_OF_TWO if len(counts) == 2 else _SKEWED_SHARE
    return max(counts.values()) > share * counts.total()


def vet(examples: Iterable[tuple[str, str, str]], classification: bool) -> list[Caution]:
    """From each example's text, label and split. Raises `Unsupported` if nothing can be learned."""
    labels: dict[str, Counter[str]] = {split: Counter() for split in SHARES}
    split_of_text: dict[str, str] = {}
    shared = set()
    values, texts = [], []
    for text, label, split in examples:
        labels[split][label] += 1
        if not classification:
            values.append(float(label))
            # The words of a sentence share one copy of its text.
            texts.append(intern(text))
        if split_of_text.setdefault(text, split) != split:
            shared.add(text)
    total, classes = sum(map(Counter.total, labels.values())), set().union(*labels.values())
    too_many = _too_many_classes(len(classes), total) if classification else None
    for split, counts in labels.items():
        if not counts:
            raise Unsupported(too_many or f"its {total} examples leave the {split} split empty")
    learnable = sum(count for label, count in labels["test"].items() if label in labels["train"])
    if too_many and learnable < labels["test"].total() / 10:
        raise Unsupported(too_many)
    if len(labels["train"]) == 1:
        raise Unsupported(f"its training rows all have one label, '{next(iter(labels['train']))}'")

    cautions = []
    strays = None if classification else stray_warning(np.array(values), texts)
    if strays:
        cautions.append(Caution("stray labels", strays))
    if too_many:
        cautions.append(Caution("labels", f"Most classes are too rare to learn: {too_many}."))
    if shared:
        message = f"{len(shared)} sentences are shared between splits."
        cautions.append(Caution("shared sentences", message, of_splits=True))
    cautions += _crossing_variants(split_of_text)
    if classification:
        cautions += _odd_classes(classes, labels["train"])
        if len(labels["test"]) == 1:
            label = next(iter(labels["test"]))
            message = f"Every test row has the label '{label}', so scores say little."
            cautions.append(Caution("labels", message, of_splits=True))
    return cautions


def _crossing_variants(split_of_text: dict[str, str]) -> list[Caution]:
    """Of near-duplicates in different splits. Made splits have none, but given ones are kept."""
    variants = representatives(split_of_text)
    crossing = {
        first for text, first in variants.items() if split_of_text[text] != split_of_text[first]
    }
    if not crossing:
        return []
    message = (
        f"{len(crossing):,} sentences recur in another split, with only their case, spacing or "
        "punctuation changed."
    )
    return [Caution("shared sentences", message, of_splits=True)]


def conflicts(examples: Iterable[tuple[Hashable, str]]) -> list[Caution]:
    """From what each example points at, and its class."""
    first: dict[int, str] = {}
    clashes = set()
    for subject, label in examples:
        if first.setdefault(hash(subject), intern(label)) != label:
            clashes.add(hash(subject))
    if not clashes:
        return []
    message = (
        f"{len(clashes):,} texts or words have conflicting labels, which no probe can tell apart. "
        "If a label is about one word, or a pair of texts, see `target_column` and "
        "`second_text_column`."
    )
    return [Caution("conflicting labels", message)]


def _too_many_classes(classes: int, examples: int) -> str | None:
    """A class with five examples or fewer seldom reaches every split."""
    if classes < max(10, examples / 5):
        return None
    return (
        f"it has {classes:,} different values in {examples:,} examples. If it is an id "
        "or free text, see `label_columns`"
    )


def _odd_classes(classes: set[str], trained: Counter[str]) -> Iterable[Caution]:
    if unseen := [f"'{label}'" for label in sorted(classes - set(trained))]:
        shown = [*unseen[:5], "..."] if len(unseen) > 5 else unseen
        message = f"Classes in dev or test but not in train: {', '.join(shown)}."
        yield Caution("labels", message, of_splits=True)
    spellings = Counter(map(_loosely, trained))
    if twins := sorted(label for label in trained if spellings[_loosely(label)] > 1):
        listed = ", ".join(twins[:6])
        message = f"Classes that differ only by case, width, a full stop or '.0': {listed}."
        yield Caution("labels", message)


def _loosely(label: str) -> str:
    # pandas writes 1 as 1.0 in a column that has a gap, so joined files can hold both.
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
