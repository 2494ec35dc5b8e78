"""Whether labelled examples can be learned, and what would skew their scores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from sys import intern

import numpy as np

from pipeline.evaluation.splits import SHARES
from pipeline.evaluation.strays import stray_warning

# Labels are skewed where one class has this share: accuracy then moves too little to go by.
_SKEWED_SHARE = 0.75


class Unsupported(Exception):
    """The corpus cannot give this task. The message is the reason that users see."""


@dataclass(frozen=True)
class Caution:
    kind: str
    """Its heading in warnings.csv."""
    message: str


def is_skewed(labels: Iterable[Hashable]) -> bool:
    counts = Counter(labels)
    return max(counts.values()) >= _SKEWED_SHARE * counts.total()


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
    if too_many and not labels["train"].keys() & labels["test"].keys():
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
        cautions.append(Caution("shared sentences", message))
    if classification:
        cautions += [Caution("labels", text) for text in _odd_classes(classes, labels["train"])]
        for split in ("dev", "test"):
            if len(labels[split]) == 1:
                message = f"Every {split} row has the label '{next(iter(labels[split]))}'"
                loss = (
                    "the penalty and layer are chosen blind"
                    if split == "dev"
                    else "scores say little"
                )
                cautions.append(Caution("labels", f"{message}, so {loss}."))
        if is_skewed(labels["train"].elements()):
            commonest, count = labels["train"].most_common(1)[0]
            share = count / labels["train"].total()
            message = (
                f"'{commonest}' is {share:.0%} of train, so accuracy says little. Read AUROC or "
                "macro-F1."
            )
            cautions.append(Caution("skewed labels", message))
    return cautions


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
    """Splits are stratified, and a class reaches dev only with its sixth example."""
    if classes < max(10, examples / 5):
        return None
    return (
        f"it has {classes:,} different values in {examples:,} examples. If it is an id "
        "or free text, see `label_columns`"
    )


def _odd_classes(classes: set[str], trained: Counter[str]) -> Iterable[str]:
    if unseen := [f"'{label}'" for label in sorted(classes - set(trained))]:
        shown = [*unseen[:5], "..."] if len(unseen) > 5 else unseen
        yield f"Classes in dev or test but not in train: {', '.join(shown)}."
    spellings = Counter(map(_loosely, trained))
    if twins := sorted(label for label in trained if spellings[_loosely(label)] > 1):
        listed = ", ".join(twins[:6])
        yield f"Classes that differ only by case, width, a full stop or '.0': {listed}."


def _loosely(label: str) -> str:
    # pandas writes 1 as 1.0 in a column that has a gap, so joined files can hold both.
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
