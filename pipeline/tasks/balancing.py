"""Turns a builder's candidates into examples with equal classes in every split.

The candidates are gathered into rounds. A round has one candidate of each class, all from one
stratum. The cap and the splits take whole rounds, so the classes are equally large in every split
and in every stratum.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from sys import intern
from typing import NamedTuple

import numpy as np

from pipeline.stats.splitting.splits import SHARES, seeded_rank, split_groups
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example

MIN_EXAMPLES = 100

# The indices of one candidate of each class.
_Round = Sequence[int]


class Candidate(NamedTuple):
    """A labelled text that may become an example."""

    text: str
    label: str
    group: str
    stratum: int = 0
    """Classes are balanced within each stratum, so that it says nothing about the label."""


def balance(
    candidates: Iterable[Candidate],
    settings: TaskSettings,
    disjoint: bool = False,
    max_classes: int | None = None,
) -> Spool[Example]:
    """Take the earliest candidates that make equal classes, up to the cap, and split them.

    Args:
        candidates: In order of preference. Of texts that differ only in case, the first counts.
        settings: They give the cap and the seed.
        disjoint: Whether all candidates of a group must be in the same split.
        max_classes: An upper bound on the number of classes. It changes no result, but lets the
            reading stop as soon as the cap is reached.

    Raises:
        Unsupported: If there are too few classes, groups or examples.
    """
    cap = settings.cap
    if max_classes and cap and not disjoint:
        candidates = _until_filled(candidates, max_classes, cap // max_classes)
    pool = _CandidatePool(candidates, with_groups=disjoint)
    class_count = len(pool.classes)
    if class_count < 2:
        raise Unsupported(f"the corpus gives {class_count} of its classes")

    max_rounds = cap // class_count if cap else len(pool.distinct)
    if disjoint:
        rounds, splits = _split_by_group(pool, max_rounds, settings.seed)
    else:
        rounds, splits = _split_by_round(pool, max_rounds, settings.seed)

    examples = Spool(Example)
    for members, split in zip(rounds, splits, strict=True):
        for index in members:
            candidate = pool.candidates[index]
            examples.append(Example(candidate.text, candidate.label, candidate.group, split))

    needed = min(MIN_EXAMPLES, (cap or MIN_EXAMPLES) // 2)
    if len(examples) < needed:
        raise Unsupported(
            f"the corpus gives {len(examples)} balanced examples; {needed} are needed"
        )
    return examples


class _CandidatePool:
    """Candidates on disk, with only what decides between them in memory.

    Attributes:
        candidates: All of them. `labels`, `strata` and `groups` have the same order.
        distinct: The index of the first candidate with each text, in rising order.
        classes: The labels of those candidates, sorted.
    """

    def __init__(self, candidates: Iterable[Candidate], with_groups: bool) -> None:
        self.candidates = Spool(Candidate)
        self.labels: list[str] = []
        self.groups: list[str] = []
        self.strata = array("i")
        digests = array("q")
        for candidate in candidates:
            self.candidates.append(candidate)
            self.labels.append(intern(candidate.label))
            self.strata.append(candidate.stratum)
            digests.append(_text_digest(candidate))
            if with_groups:
                self.groups.append(intern(candidate.group))
        first_indices = np.unique(digests, return_index=True)[1]
        self.distinct = array("q", np.sort(first_indices).tobytes())
        self.classes = sorted({self.labels[index] for index in self.distinct})

    def rounds(self, indices: Iterable[int]) -> Iterator[_Round]:
        """Gather these candidates into rounds, and yield each round as soon as it is complete.

        The nth round of a stratum consists of the nth candidate of each class in that stratum.
        """
        queues: dict[tuple[int, str], array[int]] = defaultdict(lambda: array("q"))
        round_sizes_by_stratum: dict[int, list[int]] = defaultdict(list)
        for index in indices:
            stratum = self.strata[index]
            queue = queues[stratum, self.labels[index]]
            round_number = len(queue)
            queue.append(index)

            round_sizes = round_sizes_by_stratum[stratum]
            if round_number == len(round_sizes):
                round_sizes.append(0)
            round_sizes[round_number] += 1
            if round_sizes[round_number] == len(self.classes):
                yield array("q", (queues[stratum, label][round_number] for label in self.classes))


def _split_by_round(
    pool: _CandidatePool, max_rounds: int, seed: int
) -> tuple[list[_Round], list[str]]:
    """Take the first rounds and deal them to the splits. Return them, and the split of each."""
    rounds = list(islice(pool.rounds(pool.distinct), max_rounds))
    names = [str(number) for number in range(len(rounds))]
    return rounds, split_groups(names, [0] * len(names), seed)


def _split_by_group(
    pool: _CandidatePool, max_rounds: int, seed: int
) -> tuple[list[_Round], list[str]]:
    """Deal the groups to the splits, and make rounds within each split.

    Returns:
        The rounds, and the split of each.
    """
    groups = [pool.groups[index] for index in pool.distinct]
    labels = [pool.labels[index] for index in pool.distinct]
    candidate_splits = split_groups(groups, labels, seed)

    rounds = []
    splits = []
    for split, share in SHARES.items():
        assignments = zip(pool.distinct, candidate_splits, strict=True)
        members = (index for index, assigned in assignments if assigned == split)
        rounds_of_split = list(islice(pool.rounds(members), round(max_rounds * share)))
        if not rounds_of_split:
            raise Unsupported(f"too few target words to fill the {split} split")
        rounds += rounds_of_split
        splits += [split] * len(rounds_of_split)
    return rounds, splits


def _until_filled(
    candidates: Iterable[Candidate], class_count: int, rounds_needed: int
) -> Iterator[Candidate]:
    """Pass the candidates on until they make enough rounds of `class_count` classes."""
    seen_digests: set[int] = set()
    class_sizes_by_stratum: dict[int, Counter[str]] = defaultdict(Counter)
    for candidate in candidates:
        yield candidate
        digest = _text_digest(candidate)
        if digest in seen_digests:
            continue
        seen_digests.add(digest)

        class_sizes = class_sizes_by_stratum[candidate.stratum]
        class_sizes[candidate.label] += 1
        if len(class_sizes) != class_count:
            continue
        # A candidate completes a round if its class was the only smallest one.
        if class_sizes[candidate.label] == min(class_sizes.values()):
            rounds_needed -= 1
            if rounds_needed <= 0:
                return


def _text_digest(candidate: Candidate) -> int:
    """Return a number that candidates share if their texts differ at most in case."""
    return seeded_rank(candidate.text.casefold(), 0)
