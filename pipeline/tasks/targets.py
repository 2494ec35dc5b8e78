"""Turns a corpus's targets, which are ranges of characters, into ranges of words.

A target is the part of a text that a label is about. It may begin or end inside a word, so the
texts are cut into words afresh, with a cut at both ends of every target.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import chain, pairwise

from pipeline.corpora.sentence import Sentence
from pipeline.tasks.task import Example

_WORD = re.compile(r"\w+|\S")


class TargetWords:
    """Cuts each text into words so that all its targets consist of whole words.

    A text can recur with other targets, so `add` every sentence before using anything else.
    """

    def __init__(self) -> None:
        self._target_edges: dict[str, set[int]] = defaultdict(set)

    def add(self, sentence: Sentence) -> None:
        """Note where the sentence's targets begin and end, if it has any."""
        if sentence.targets:
            self._target_edges[sentence.whole_text].update(chain.from_iterable(sentence.targets))

    @cached_property
    def sentences(self) -> dict[str, Sentence]:
        """The words of each text that has a target, by text."""
        sentences = {}
        for text, target_edges in self._target_edges.items():
            cuts = set(target_edges)
            for match in _WORD.finditer(text):
                cuts.update(match.span())
            pieces = pairwise(sorted(cuts))
            spans = [(start, end) for start, end in pieces if text[start:end].strip()]
            words = [text[start:end] for start, end in spans]
            sentences[text] = Sentence(text, words, spans)
        return sentences

    def with_word_ranges(self, example: Example) -> Example:
        """Convert an example whose ranges count characters to one whose ranges count words."""
        if not example.ranges:
            return example
        word_starts = [start for start, _ in self.sentences[example.text].spans]
        word_ranges = []
        for start, end in example.ranges:
            word_ranges.append((bisect_left(word_starts, start), bisect_left(word_starts, end)))
        return example._replace(ranges=tuple(word_ranges))
