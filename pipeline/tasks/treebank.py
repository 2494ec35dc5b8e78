"""The sentences that tasks are built from."""

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from random import Random

import numpy as np

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.trees import Tree, parse_tree
from pipeline.stats.splitting.near_duplicates import representatives
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool

MIN_PER_CLASS = 20
# Rare constructions need many more sentences to choose from than the cap lets through.
_POOL_PER_EXAMPLE = 20
_MIN_POOL = 50_000


class Entry:
    """A sentence as tasks show it: surface tokens between single spaces, altered or not."""

    def __init__(self, sentence: Sentence) -> None:
        self.sentence = sentence
        self.slots = slots = sentence.token_slots()
        self.length = len(slots) - slots.count("")
        self.text = " ".join(slots) if self.length == len(slots) else spaced(slots)
        self.group = sentence.document or self.text

    @cached_property
    def tree(self) -> Tree | None:
        return parse_tree(self.sentence.tree) if self.sentence.tree else None


def spaced(slots: Iterable[str]) -> str:
    return " ".join(filter(None, slots))


def _without_near_duplicates(sentences: Spool[Sentence]) -> Spool[Sentence]:
    """Keeps one of each set. Built tasks split by sentence, and so could part the others."""
    texts = [sentence.text for sentence in sentences]
    variants = representatives(texts)
    if not variants:
        return sentences
    return sentences.taken(
        number for number, text in enumerate(texts) if variants.get(text, text) == text
    )


class Treebank:
    """Distinct sentences in one seeded order, read from disk on each walk.

    Every task draws from its front, so they share most.
    """

    def __init__(self, sentences: Iterable[Sentence], settings: TaskSettings) -> None:
        self.settings = settings
        cap = settings.cap
        pool = max(_MIN_POOL, _POOL_PER_EXAMPLE * cap) if cap else None
        found, ranks, worst = Spool(Sentence), array("q"), math.inf
        for entry in map(Entry, sentences):
            fits = settings.min_words <= entry.length <= settings.max_words
            if fits and (rank := self._rank(entry.text)) <= worst:
                found.append(entry.sentence.fields())
                ranks.append(rank)
                if pool and len(ranks) % pool == 0:
                    worst = int(np.partition(ranks, pool - 1)[pool - 1])
        order = np.argsort(ranks, kind="stable")[:pool]
        distinct, first = np.unique(np.asarray(ranks)[order], return_index=True)
        self._ranks = array("q", distinct.tobytes())
        self._sentences = _without_near_duplicates(found.taken(order[first]))

        self.word_counts: Counter[str] = Counter()
        self.opener_counts: Counter[str] = Counter()
        self.has_constituents = self.has_dependencies = False
        for sentence in self._sentences:
            self.word_counts.update(sentence.words)
            self.opener_counts[sentence.words[0]] += 1
            self.has_constituents |= bool(sentence.tree)
            self.has_dependencies |= bool(sentence.heads)

    def __len__(self) -> int:
        return len(self._sentences)

    def __iter__(self) -> Iterator[Entry]:
        return map(Entry, self._sentences)

    def _rank(self, text: str) -> int:
        return seeded_rank(text.casefold(), self.settings.seed)

    def holds(self, text: str) -> bool:
        at = bisect_left(self._ranks, rank := self._rank(text))
        return rank in self._ranks[at : at + 1]

    def random(self, task: str, entry: Entry) -> Random:
        return Random(seeded_rank(f"{task} {entry.text}", self.settings.seed))

    def require_trees(self) -> None:
        if not (self.has_constituents or self.has_dependencies):
            raise Unsupported("the corpus has no trees")

    def most_classes(self, limit: int) -> int:
        cap = self.settings.cap
        return min(limit, max(2, cap // MIN_PER_CLASS)) if cap else limit
