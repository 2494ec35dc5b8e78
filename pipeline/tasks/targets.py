"""From the characters that a corpus's labels are about to ranges of words."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import chain, pairwise

from pipeline.corpora.sentence import Sentence
from pipeline.tasks.task import Example

_WORD = re.compile(r"\w+|\S")


class TargetWords:
    """Cuts each text into words so that all its targets are whole ones."""

    def __init__(self) -> None:
        self._edges: dict[str, set[int]] = defaultdict(set)

    def add(self, sentence: Sentence) -> None:
        if sentence.targets:
            self._edges[sentence.whole_text].update(chain.from_iterable(sentence.targets))

    @cached_property
    def sentences(self) -> dict[str, Sentence]:
        """Once all are added."""
        found = {}
        for text, edges in self._edges.items():
            cuts = edges.union(*(match.span() for match in _WORD.finditer(text)))
            spans = [(a, b) for a, b in pairwise(sorted(cuts)) if text[a:b].strip()]
            found[text] = Sentence(text, [text[a:b] for a, b in spans], spans)
        return found

    def in_words(self, example: Example) -> Example:
        """`example.ranges` count characters, and the result's count words."""
        if not example.ranges:
            return example
        starts = [start for start, _ in self.sentences[example.text].spans]
        ranges = ((bisect_left(starts, a), bisect_left(starts, b)) for a, b in example.ranges)
        return example._replace(ranges=tuple(ranges))
