"""Examples, tasks and sets of tasks, as they are in memory.

An example is a label that points at a text, and at none, one or two ranges of words in it. So tasks
about sentences, words, spans and pairs are all the same kind of thing.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.splits import filled_splits
from pipeline.stats.splitting.vetting import Caution, Unsupported, conflicts, vet
from pipeline.tasks.arrivals import Arrivals
from pipeline.tasks.spool import Spool

# The position of the first word, counted from 0, and the position after the last.
WordRange = tuple[int, int]


class Example(NamedTuple):
    """One label, and what it is about."""

    text: str
    label: str
    group: str
    """Cross-validation keeps the examples of a group in one fold."""
    split: str = ""
    ranges: tuple[WordRange, ...] = ()
    """The words that the label is about: none for the whole text, or one range, or a pair."""
    altered: bool = False
    """Whether the text is a changed copy of a real one. Similarity leaves such texts out."""
    covariates: tuple[str, ...] = ()
    """A value for each of the task's covariates, or "" where it is missing."""


def pointing_at(sentence: Sentence, label: str, *ranges: WordRange) -> Example:
    """Make an example about one or two ranges of words, in the split of their sentence."""
    group = sentence.document or sentence.text
    return Example(sentence.text, label, group, sentence.split or "", ranges)


@dataclass
class Task:
    """Labelled examples in the splits train, dev and test."""

    name: str
    examples: Collection[Example]
    """They all have the same number of ranges."""
    kind: str = "classification"
    """Or else "regression", or for the structural probes "distance" or "depth"."""
    notes: list[str] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    """The names of the values in `Example.covariates`."""
    random_groups: bool = False
    """Whether the groups were drawn at random, so that their examples are not specially alike."""
    made_splits: tuple[str, ...] = ("dev", "test")
    """Those of dev and test that the corpus did not give."""
    split_notes: list[str] = field(default_factory=list)
    """How the splits were made. They do not apply if the task is tested by folds."""
    columns: list[str] = field(default_factory=list)
    """The names of a joint label's columns. Any other task has none."""


@dataclass
class TaskSet:
    """The tasks that share one dump of vectors."""

    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """By the name of a task, why the corpus could not give it."""
    unlabelled: list[str] = field(default_factory=list)
    """Texts to embed even if no task uses them, for similarity."""
    sentences: dict[str, Sentence] = field(default_factory=dict)
    """By text, the words that ranges count. Either every text is here, or none is."""
    profile: list[str] = field(default_factory=list)
    """The names of the tasks that only `probe.profile` switches on."""
    every_word: bool = True
    """Whether each word gets a vector. If not, only the texts or ranges that are pointed at do."""
    test_only: bool = False
    """Whether the corpus only tests probes that were trained on another."""
    arrivals: Arrivals = field(default_factory=Arrivals)
    """The texts as the corpus gives them. No label may change their order."""

    def add(self, task: Task) -> None:
        """Vet a task and add it, or record in `skipped` why it cannot be learned."""
        is_classification = task.kind == "classification"
        if is_classification:
            labelled_inputs = (
                ((example.text, example.ranges), example.label) for example in task.examples
            )
            task.warnings += conflicts(labelled_inputs)

        if self.test_only:
            examples = (example._replace(split="test") for example in task.examples)
            self.tasks.append(replace(task, examples=Spool(Example, examples), made_splits=()))
            return

        task = _fill_made_splits(task)
        rows = ((example.text, example.label, example.split) for example in task.examples)
        try:
            task.warnings += vet(rows, is_classification, task.columns)
        except Unsupported as reason:
            self.skipped[task.name] = str(reason)
        else:
            self.tasks.append(task)

    def uses(self) -> Iterator[tuple[str, bool]]:
        """Yield the text of each example, and whether it is altered.

        The examples come task by task, and the unlabelled texts follow them.
        """
        for task in self.tasks:
            for example in task.examples:
                yield example.text, example.altered
        for text in self.unlabelled:
            yield text, False

    def problems(self) -> list[str]:
        """Return a message for each skipped task, and for each warning about the others."""
        messages = [f"{name} is skipped: {reason}." for name, reason in self.skipped.items()]
        for task in self.tasks:
            for caution in task.warnings:
                messages.append(f"{task.name}: {caution.message}")
        return messages


def _fill_made_splits(task: Task) -> Task:
    """Move groups out of train if a made split is empty or has only one class.

    A cap can leave a split like that, and so can a tag that few sentences have.
    """
    if not task.made_splits:
        return task
    is_classification = task.kind == "classification"
    # The examples of any other kind of task count as one class.
    cells = {
        (example.split, example.label if is_classification else "") for example in task.examples
    }
    class_counts = Counter(split for split, _ in cells)
    classes_needed = 2 if is_classification else 1
    if all(class_counts[split] >= classes_needed for split in task.made_splits):
        return task

    examples = list(task.examples)
    splits = filled_splits(
        [example.split for example in examples],
        [example.group for example in examples],
        [example.label if is_classification else "" for example in examples],
        task.made_splits,
    )
    moved_examples = Spool(Example)
    for example, split in zip(examples, splits, strict=True):
        moved_examples.append(example._replace(split=split))
    return replace(task, examples=moved_examples)
