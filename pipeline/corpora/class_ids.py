"""Whole numbers that will be regressed, though they may be the ids of many classes."""

import re
from collections.abc import Iterable, Iterator

from pipeline.corpora.column_names import column_key
from pipeline.corpora.decoding import Guess
from pipeline.corpora.labels import MAX_INTEGER_CLASSES
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.stored import CorpusInfo

_OF_CLASSES = re.compile(r"(.*_)?(label|class|tag|category|topic|intent|id)(e?s)?(_.*|\d+)?")
_OF_AMOUNTS = re.compile(r"(.*_)?(score|rating|length|count)")
_MOST_CLASSES = 10_000


class ClassIds:
    """Watches the labels go by, and keeps the values of those that have only whole numbers."""

    def __init__(self, info: CorpusInfo) -> None:
        self._info = info
        self._settled = {*info.regression, *info.classification, *info.covariates}
        self._values: dict[str, set[str]] = {}

    def add(self, sentence: Sentence) -> None:
        for name, label in sentence.labels.items():
            if label not in self._values.get(name, ()):
                self._add(name, [label])
        for name, values in sentence.columns.items():
            if name not in TREEBANK_COLUMNS:
                self._add(name, filter(None, values))

    def _add(self, name: str, values: Iterable[str]) -> None:
        if name in self._settled:
            return
        seen = self._values.setdefault(name, set())
        new = {value.removesuffix(".0") for value in values} - seen
        seen |= new
        if len(seen) > _MOST_CLASSES or not all(re.fullmatch(r"-1|0|[1-9]\d{0,8}", n) for n in new):
            self._settled.add(name)
            del self._values[name]

    def doubts(self) -> Iterator[Guess]:
        if "senteval" in self._info.formats:
            return
        for name, seen in self._values.items():
            if len(seen) <= MAX_INTEGER_CLASSES or _OF_AMOUNTS.fullmatch(column_key(name)):
                continue
            numbers = set(map(int, seen))
            counts_up = min(numbers) <= 1 and len(numbers) > 0.8 * max(numbers)
            if counts_up or _OF_CLASSES.fullmatch(column_key(name)):
                yield Guess(
                    f"'{name}' has {len(seen):,} different whole numbers, and is read as a number "
                    f"to regress. If they name classes, set `classification: [{name}]`; "
                    f"`regression: [{name}]` says that they do not."
                )
