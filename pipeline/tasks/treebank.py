"""The pool of sentences that the builders make their tasks from.

Each sentence gets a pseudo-random rank from its text and the seed. The treebank holds the sentences
of a suitable length in the order of their ranks, so the order of the corpus does not matter. Every
builder takes from the front, so the tasks share most of their sentences and few need embedding.
"""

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
    """A sentence in the form that built tasks show it in.

    Attributes:
        sentence: The sentence with its annotation.
        slots: One string for each word: its surface token, or "" if the word continues the token
            of the word before. French "du" fills two slots, as "du" and "".
        length: The number of surface tokens.
        text: The surface tokens between single spaces. An altered text is spaced in the same way,
            so the spacing cannot give it away.
        group: The sentence's document, or else its text.
    """

    def __init__(self, sentence: Sentence) -> None:
        slots = sentence.token_slots()
        self.sentence = sentence
        self.slots = slots
        self.length = len(slots) - slots.count("")
        # Most sentences have no empty slot, and a plain join is faster.
        self.text = " ".join(slots) if self.length == len(slots) else join_slots(slots)
        self.group = sentence.document or self.text

    @cached_property
    def tree(self) -> Tree | None:
        """The constituent tree, if the sentence has one."""
        return parse_tree(self.sentence.tree) if self.sentence.tree else None


def join_slots(slots: Iterable[str]) -> str:
    """Make a text of the slots that are not empty, with single spaces between them."""
    return " ".join(filter(None, slots))


class Treebank:
    """Distinct sentences in one seeded order. Each walk reads them from disk, as `Entry` objects.

    Attributes:
        settings: The params under `tasks`.
        word_counts: How often each word occurs.
        opener_counts: How often each word is the first of its sentence.
        has_constituents: Whether any sentence has a constituent tree.
        has_dependencies: Whether any sentence has a dependency tree.
    """

    def __init__(self, sentences: Iterable[Sentence], settings: TaskSettings) -> None:
        self.settings = settings
        pool, self._sorted_ranks = self._draw_pool(sentences)
        self._sentences = _without_near_duplicates(pool)

        self.word_counts: Counter[str] = Counter()
        self.opener_counts: Counter[str] = Counter()
        self.has_constituents = False
        self.has_dependencies = False
        for sentence in self._sentences:
            self.word_counts.update(sentence.words)
            self.opener_counts[sentence.words[0]] += 1
            if sentence.tree:
                self.has_constituents = True
            if sentence.heads:
                self.has_dependencies = True

    def _draw_pool(self, sentences: Iterable[Sentence]) -> tuple[Spool[Sentence], "array[int]"]:
        """Take the sentences of a suitable length that have the lowest ranks, one for each rank.

        Returns:
            The sentences and their ranks, both in the order of the ranks.
        """
        settings = self.settings
        cap = settings.cap
        pool_size = max(_MIN_POOL, _POOL_PER_EXAMPLE * cap) if cap else None
        contenders = Spool(Sentence)
        ranks = array("q")
        highest_useful_rank = math.inf
        for entry in map(Entry, sentences):
            if not settings.min_words <= entry.length <= settings.max_words:
                continue
            rank = self._rank(entry.text)
            if rank > highest_useful_rank:
                continue
            contenders.append(entry.sentence.fields())
            ranks.append(rank)
            # Tightening the bound from time to time spares storing most of a large corpus.
            if pool_size and len(ranks) % pool_size == 0:
                highest_useful_rank = int(np.partition(ranks, pool_size - 1)[pool_size - 1])

        order = np.argsort(ranks, kind="stable")[:pool_size]
        distinct_ranks, first_of_rank = np.unique(np.asarray(ranks)[order], return_index=True)
        return contenders.select(order[first_of_rank]), array("q", distinct_ranks.tobytes())

    def __len__(self) -> int:
        return len(self._sentences)

    def __iter__(self) -> Iterator[Entry]:
        return map(Entry, self._sentences)

    def _rank(self, text: str) -> int:
        """Return a pseudo-random number that texts share if they differ at most in case."""
        return seeded_rank(text.casefold(), self.settings.seed)

    def has_text(self, text: str) -> bool:
        """Tell whether a sentence of the pool has this text, ignoring case."""
        rank = self._rank(text)
        index = bisect_left(self._sorted_ranks, rank)
        return index < len(self._sorted_ranks) and self._sorted_ranks[index] == rank

    def random_for(self, task: str, entry: Entry) -> Random:
        """Return a generator whose draws depend only on the seed, the task and the sentence."""
        return Random(seeded_rank(f"{task} {entry.text}", self.settings.seed))

    def require_trees(self) -> None:
        """Raise `Unsupported` if no sentence has a tree of either kind."""
        if not (self.has_constituents or self.has_dependencies):
            raise Unsupported("the corpus has no trees")

    def limit_classes(self, wanted: int) -> int:
        """Lower a number of classes until each has `MIN_PER_CLASS` examples under the cap.

        It is never lowered below two.
        """
        cap = self.settings.cap
        if not cap:
            return wanted
        return min(wanted, max(2, cap // MIN_PER_CLASS))


def _without_near_duplicates(sentences: Spool[Sentence]) -> Spool[Sentence]:
    """Keep one sentence of each set of near-duplicates.

    Built tasks are split by sentence, so near-duplicates could otherwise reach both train and test.
    """
    texts = [sentence.text for sentence in sentences]
    representative_of = representatives(texts)
    if not representative_of:
        return sentences
    return sentences.select(
        index for index, text in enumerate(texts) if representative_of.get(text, text) == text
    )
