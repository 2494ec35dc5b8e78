"""The sentences that tasks are built from, and the balancing that all builders share."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from random import Random
from typing import NamedTuple

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.splits import SHARES, seeded_rank, split_groups
from pipeline.corpora.trees import Tree, parse_tree
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.task import Example, Unsupported

MIN_EXAMPLES = 100
MIN_PER_CLASS = 20
# Rare constructions need many more sentences to choose from than the cap lets through.
_POOL_PER_EXAMPLE = 20
_MIN_POOL = 50_000


class Entry:
    """A sentence as tasks show it: surface tokens between single spaces, altered or not."""

    def __init__(self, sentence: Sentence) -> None:
        self.sentence = sentence
        self.slots = sentence.token_slots()
        self.text = spaced(self.slots)
        self.length = sum(map(bool, self.slots))
        self.group = sentence.document or self.text

    @cached_property
    def tree(self) -> Tree | None:
        return parse_tree(self.sentence.tree) if self.sentence.tree else None


def spaced(slots: Iterable[str]) -> str:
    return " ".join(filter(None, slots))


class Candidate(NamedTuple):
    text: str
    label: str
    group: str
    stratum: Hashable = None
    """Classes are balanced within each stratum, so that it says nothing about the label."""


class Treebank:
    """Distinct sentences in one seeded order.

    Every task draws from its front, so they share most.
    """

    def __init__(self, sentences: Iterable[Sentence], settings: TaskSettings) -> None:
        self.settings = settings
        entries = (Entry(sentence) for sentence in sentences)
        fitting = (e for e in entries if settings.min_words <= e.length <= settings.max_words)

        def rank(entry: Entry) -> int:
            return seeded_rank(entry.text.casefold(), settings.seed)

        if settings.max_examples:
            pool = max(_MIN_POOL, _POOL_PER_EXAMPLE * settings.max_examples)
            ordered = heapq.nsmallest(pool, fitting, key=rank)
        else:
            ordered = sorted(fitting, key=rank)
        distinct: dict[str, Entry] = {}
        for entry in ordered:
            distinct.setdefault(entry.text.casefold(), entry)
        self.entries = list(distinct.values())
        self._texts = set(distinct)
        self.has_constituents = any(entry.sentence.tree for entry in self.entries)
        self.has_dependencies = any(entry.sentence.heads for entry in self.entries)

    def holds(self, text: str) -> bool:
        return text.casefold() in self._texts

    def random(self, task: str, entry: Entry) -> Random:
        return Random(seeded_rank(f"{task} {entry.text}", self.settings.seed))

    def require_trees(self) -> None:
        if not (self.has_constituents or self.has_dependencies):
            raise Unsupported("the corpus has no trees")

    def balance(self, candidates: Sequence[Candidate], disjoint: bool = False) -> list[Example]:
        """Equal classes in every split, up to the cap. `disjoint` keeps each group in one split."""
        candidates = list({c.text.casefold(): c for c in candidates}.values())
        labels = sorted({candidate.label for candidate in candidates})
        if len(labels) < 2:
            raise Unsupported(f"the corpus gives {len(labels)} of its classes")
        cap = self.settings.max_examples
        most = cap // len(labels) if cap else len(candidates)
        if disjoint:
            groups, classes = [c.group for c in candidates], [c.label for c in candidates]
            splits = split_groups(groups, classes, self.settings.seed)
            rounds = []
            for split, share in SHARES.items():
                inside = [c for c, s in zip(candidates, splits, strict=True) if s == split]
                matched = _one_of_each(inside, labels)[: round(most * share)]
                if not matched:
                    raise Unsupported(f"too few target words to fill the {split} split")
                rounds += [(split, members) for members in matched]
        else:
            matched = _one_of_each(candidates, labels)[:most]
            names = [str(index) for index in range(len(matched))]
            splits = split_groups(names, [0] * len(names), self.settings.seed)
            rounds = list(zip(splits, matched, strict=True))
        examples = [Example(c.text, c.label, c.group, s) for s, members in rounds for c in members]
        needed = min(MIN_EXAMPLES, (cap or MIN_EXAMPLES) // 2)
        if len(examples) < needed:
            raise Unsupported(
                f"the corpus gives {len(examples)} balanced examples; {needed} are needed"
            )
        return examples

    def most_classes(self, limit: int) -> int:
        cap = self.settings.max_examples
        return min(limit, max(2, cap // MIN_PER_CLASS)) if cap else limit

    @cached_property
    def word_counts(self) -> Counter[str]:
        return Counter(word for entry in self.entries for word in entry.sentence.words)


def _one_of_each(candidates: Sequence[Candidate], labels: list[str]) -> list[list[Candidate]]:
    """Rounds of one candidate a class from one stratum, in the order in which they fill."""
    queues: dict[Hashable, dict[str, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    reached: Counter[tuple[Hashable, int]] = Counter()
    rounds = []
    for candidate in candidates:
        queue = queues[candidate.stratum]
        turn = len(queue[candidate.label])
        queue[candidate.label].append(candidate)
        reached[candidate.stratum, turn] += 1
        if reached[candidate.stratum, turn] == len(labels):
            rounds.append([queue[label][turn] for label in labels])
    return rounds
