"""A probing task: labelled examples in three splits."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.corpora.splits import SHARES

_ALTERED = {("BShift", "I"), ("SOMO", "C"), ("CoordInv", "I")}


class Unsupported(Exception):
    """The corpus cannot give this task. The message is the reason that users see."""


class Example(NamedTuple):
    text: str
    label: str
    group: str
    """Examples of one group never part in cross-validation."""
    split: str = ""
    word: int = -1
    """The word's position in the sentence, in a word-level task."""


@dataclass
class Task:
    name: str
    examples: Collection[Example]
    kind: str = "classification"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _too_many_classes(task: Task, classes: int) -> str | None:
    """Splits are stratified, and a class reaches dev only with its sixth example."""
    if task.kind != "classification" or classes < max(10, len(task.examples) / 5):
        return None
    return (
        f"it has {classes:,} different values in {len(task.examples):,} examples. If it is an id "
        "or free text, see `label_columns`"
    )


def vet(task: Task) -> Task:
    """Refuses a task that cannot be probed, and warns of what would skew its scores."""
    labels: dict[str, Counter[str]] = {split: Counter() for split in SHARES}
    splits_of_text: dict[str, str] = {}
    shared = set()
    for example in task.examples:
        labels[example.split][example.label] += 1
        if splits_of_text.setdefault(example.text, example.split) != example.split:
            shared.add(example.text)
    too_many = _too_many_classes(task, len(set().union(*labels.values())))
    for split, counts in labels.items():
        if not counts:
            raise Unsupported(
                too_many or f"its {len(task.examples)} examples leave the {split} split empty"
            )
    if too_many:
        task.warnings.append(f"Most classes are too rare to learn: {too_many}.")
    if len(labels["train"]) == 1:
        raise Unsupported(f"its training rows all have one label, '{next(iter(labels['train']))}'")
    if shared:
        task.warnings.append(f"{len(shared)} sentences are shared between splits.")
    if task.kind == "classification":
        known = set(labels["train"])
        if unseen := sorted((set(labels["dev"]) | set(labels["test"])) - known):
            listed = ", ".join(f"'{label}'" for label in unseen[:5]) + ", ..." * (len(unseen) > 5)
            task.warnings.append(f"Classes in dev or test but not in train: {listed}.")
        spellings = Counter(map(_loosely, known))
        if twins := sorted(label for label in known if spellings[_loosely(label)] > 1):
            task.warnings.append(
                f"Classes that differ only by case, width or a full stop: {', '.join(twins[:6])}."
            )
    return task


@dataclass
class TaskSet:
    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    """Sentences to embed even if no task uses them, for similarity."""

    def add(self, task: Task) -> None:
        try:
            self.tasks.append(vet(task))
        except Unsupported as reason:
            self.skipped[task.name] = str(reason)

    def uses(self) -> Iterator[tuple[str, bool]]:
        """Each example's text, task by task, then the unlabelled; and whether it was altered."""
        for task in self.tasks:
            for example in task.examples:
                yield example.text, (task.name, example.label) in _ALTERED
        for text in self.unlabelled:
            yield text, False

    def problems(self) -> list[str]:
        skipped = [f"{name} is skipped: {reason}." for name, reason in self.skipped.items()]
        return skipped + [f"{task.name}: {text}" for task in self.tasks for text in task.warnings]
