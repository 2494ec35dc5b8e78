"""Warns of labels that will be regressed, though their whole numbers may be the ids of classes.

A label with many different whole numbers is read as a quantity. That is wrong for, say, 77 intents
numbered from 0. The label's name, or numbers that count up with few gaps, give such a case away.
"""

import re
from collections.abc import Iterable, Iterator

from pipeline.corpora.column_names import column_key
from pipeline.corpora.decoding import Guess
from pipeline.corpora.labels import MAX_INTEGER_CLASSES
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.stored import CorpusInfo

_NAME_OF_CLASSES = re.compile(r"(.*_)?(label|class|tag|category|topic|intent|id)(e?s)?(_.*|\d+)?")
_NAME_OF_AMOUNTS = re.compile(r"(.*_)?(score|rating|length|count)")
_CLASS_ID = re.compile(r"-1|0|[1-9]\d{0,8}")
_MAX_CLASSES = 10_000
# Numbers count up if they start by 1, and over this share of those up to the largest occur.
_MIN_SHARE_IN_USE = 0.8


class ClassIds:
    """Collects the distinct values of each label for as long as all of them could be class ids."""

    def __init__(self, info: CorpusInfo) -> None:
        self._info = info
        self._ignored_labels = {*info.regression, *info.classification, *info.covariates}
        self._values: dict[str, set[str]] = {}

    def add(self, sentence: Sentence) -> None:
        """Takes in the labels of a sentence and of its words."""
        for name, label in sentence.labels.items():
            if label not in self._values.get(name, ()):
                self._add_values(name, [label])
        for name, values in sentence.columns.items():
            if name not in TREEBANK_COLUMNS:
                self._add_values(name, filter(None, values))

    def _add_values(self, name: str, values: Iterable[str]) -> None:
        """Stores a label's new values, or stops watching it once they cannot be class ids."""
        if name in self._ignored_labels:
            return
        known_values = self._values.setdefault(name, set())
        new_values = {value.removesuffix(".0") for value in values} - known_values
        known_values.update(new_values)
        if len(known_values) > _MAX_CLASSES or not all(map(_CLASS_ID.fullmatch, new_values)):
            self._ignored_labels.add(name)
            del self._values[name]

    def doubts(self) -> Iterator[Guess]:
        """Yields a warning for each label that will be regressed but looks like classes."""
        if "senteval" in self._info.formats:
            return
        for name, values in self._values.items():
            key = column_key(name)
            if len(values) <= MAX_INTEGER_CLASSES or _NAME_OF_AMOUNTS.fullmatch(key):
                continue
            numbers = {int(value) for value in values}
            counts_up = min(numbers) <= 1 and len(numbers) > _MIN_SHARE_IN_USE * max(numbers)
            if counts_up or _NAME_OF_CLASSES.fullmatch(key):
                yield Guess(
                    f"'{name}' has {len(values):,} different whole numbers, and is read as a "
                    f"number to regress. If they name classes, set `classification: [{name}]`; "
                    f"`regression: [{name}]` says that they do not."
                )
