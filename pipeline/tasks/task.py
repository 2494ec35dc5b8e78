"""A probing task: labelled examples in three splits."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.splits import filled_splits
from pipeline.stats.splitting.vetting import Caution, Unsupported, conflicts, vet
from pipeline.tasks.arrivals import Arrivals
from pipeline.tasks.spool import Spool

WordRange = tuple[int, int]


class Example(NamedTuple):
    text: str
    label: str
    group: str
    """Examples of one group never part in cross-validation."""
    split: str = ""
    ranges: tuple[WordRange, ...] = ()
    """The words that the label is about: none for the whole text, or one range, or a pair."""
    altered: bool = False
    """The text is a changed copy of a real one, so similarity leaves it out."""
    covariates: tuple[str, ...] = ()
    """A value for each of its task's, or "" where it has none."""


def pointing_at(sentence: Sentence, label: str, *ranges: WordRange) -> Example:
    """An example about one or two ranges of words, in its sentence's split."""
    group = sentence.document or sentence.text
    return Example(sentence.text, label, group, sentence.split or "", ranges)


@dataclass
class Task:
    name: str
    examples: Collection[Example]
    """All with the same number of ranges."""
    kind: str = "classification"
    notes: list[str] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    random_groups: bool = False
    """Its groups are lots, so their examples are no more alike than any others."""
    made_splits: tuple[str, ...] = ("dev", "test")
    """Those of dev and test that the corpus did not give."""
    split_notes: list[str] = field(default_factory=list)
    """How the splits were made. They do not apply if the task is tested by folds."""


def _with_filled_splits(task: Task) -> Task:
    """A cap, or a tag that few sentences have, can leave a made split empty or with one class."""
    if not task.made_splits:
        return task
    of_classes = task.kind == "classification"
    cells = {(example.split, example.label if of_classes else "") for example in task.examples}
    classes = Counter(split for split, _ in cells)
    if all(classes[split] >= (2 if of_classes else 1) for split in task.made_splits):
        return task
    examples = list(task.examples)
    splits = filled_splits(
        [example.split for example in examples],
        [example.group for example in examples],
        [example.label if of_classes else "" for example in examples],
        task.made_splits,
    )
    placed = (
        example._replace(split=split) for example, split in zip(examples, splits, strict=True)
    )
    return replace(task, examples=Spool(Example, placed))


@dataclass
class TaskSet:
    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    """Texts to embed even if no task uses them, for similarity."""
    sentences: dict[str, Sentence] = field(default_factory=dict)
    """By text, the words that ranges count. Either every text is here, or none is."""
    profile: list[str] = field(default_factory=list)
    """The tasks that only `probe.profile` switches on."""
    every_word: bool = True
    """Whether each word of `sentences` gets a vector, or only the ranges that are pointed at."""
    test_only: bool = False
    arrivals: Arrivals = field(default_factory=Arrivals)
    """The texts as the corpus gives them. No label may change their order."""

    def add(self, task: Task) -> None:
        of_classes = task.kind == "classification"
        if of_classes:
            task.warnings += conflicts(((e.text, e.ranges), e.label) for e in task.examples)
        if self.test_only:
            tested = (example._replace(split="test") for example in task.examples)
            self.tasks.append(replace(task, examples=Spool(Example, tested), made_splits=()))
            return
        task = _with_filled_splits(task)
        rows = ((example.text, example.label, example.split) for example in task.examples)
        try:
            task.warnings += vet(rows, of_classes)
            self.tasks.append(task)
        except Unsupported as reason:
            self.skipped[task.name] = str(reason)

    def uses(self) -> Iterator[tuple[str, bool]]:
        """Each example's text, task by task, then the unlabelled; and whether it was altered."""
        for task in self.tasks:
            for example in task.examples:
                yield example.text, example.altered
        for text in self.unlabelled:
            yield text, False

    def problems(self) -> list[str]:
        skipped = [f"{name} is skipped: {reason}." for name, reason in self.skipped.items()]
        return skipped + [
            f"{task.name}: {caution.message}" for task in self.tasks for caution in task.warnings
        ]
