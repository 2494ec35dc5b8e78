"""From a builder's candidates to a task with equal classes in every split."""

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


class Candidate(NamedTuple):
    text: str
    label: str
    group: str
    stratum: int = 0
    """Classes are balanced within each stratum, so that it says nothing about the label."""


def balance(
    candidates: Iterable[Candidate],
    settings: TaskSettings,
    disjoint: bool = False,
    most_classes: int | None = None,
) -> Spool[Example]:
    """Takes the earliest candidates, up to the cap. `disjoint` keeps each group in one split.

    Knowing that there can be no more than `most_classes`, it stops reading once the cap is reached.
    """
    if most_classes and settings.cap and not disjoint:
        candidates = _until_filled(candidates, most_classes, settings.cap // most_classes)
    offered = _Offered(candidates, disjoint)
    classes, cap = len(offered.classes), settings.cap
    if classes < 2:
        raise Unsupported(f"the corpus gives {classes} of its classes")
    most = cap // classes if cap else len(offered.distinct)
    if disjoint:
        groups, labels = (
            [column[at] for at in offered.distinct] for column in (offered.groups, offered.labels)
        )
        split_of = split_groups(groups, labels, settings.seed)
        rounds, splits = [], []
        for split, share in SHARES.items():
            inside = (at for at, s in zip(offered.distinct, split_of, strict=True) if s == split)
            matched = list(islice(offered.rounds(inside), round(most * share)))
            if not matched:
                raise Unsupported(f"too few target words to fill the {split} split")
            rounds += matched
            splits += [split] * len(matched)
    else:
        rounds = list(islice(offered.rounds(offered.distinct), most))
        names = [str(index) for index in range(len(rounds))]
        splits = split_groups(names, [0] * len(names), settings.seed)
    examples = Spool(Example)
    for members, split in zip(rounds, splits, strict=True):
        for candidate in map(offered.candidates.__getitem__, members):
            examples.append(Example(candidate.text, candidate.label, candidate.group, split))
    needed = min(MIN_EXAMPLES, (cap or MIN_EXAMPLES) // 2)
    if len(examples) < needed:
        raise Unsupported(
            f"the corpus gives {len(examples)} balanced examples; {needed} are needed"
        )
    return examples


def _until_filled(
    candidates: Iterable[Candidate], classes: int, rounds: int
) -> Iterator[Candidate]:
    seen: set[int] = set()
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for candidate in candidates:
        yield candidate
        if (digest := _digest(candidate)) not in seen:
            seen.add(digest)
            own = counts[candidate.stratum]
            own[candidate.label] += 1
            if len(own) == classes and own[candidate.label] == min(own.values()):
                rounds -= 1
                if rounds <= 0:
                    return


def _digest(candidate: Candidate) -> int:
    return seeded_rank(candidate.text.casefold(), 0)


class _Offered:
    """Candidates on disk, with only what decides between them in memory."""

    def __init__(self, candidates: Iterable[Candidate], with_groups: bool) -> None:
        self.candidates = Spool(Candidate)
        self.labels: list[str] = []
        self.groups: list[str] = []
        self.strata, digests = array("i"), array("q")
        for candidate in candidates:
            self.candidates.append(candidate)
            self.labels.append(intern(candidate.label))
            self.strata.append(candidate.stratum)
            digests.append(_digest(candidate))
            if with_groups:
                self.groups.append(intern(candidate.group))
        self.distinct = array("q", np.sort(np.unique(digests, return_index=True)[1]).tobytes())
        self.classes = sorted({self.labels[at] for at in self.distinct})

    def rounds(self, among: Iterable[int]) -> Iterator[Sequence[int]]:
        """One candidate a class from one stratum, in the order in which such rounds fill."""
        queues: dict[tuple[int, str], array[int]] = defaultdict(lambda: array("q"))
        arrived: dict[int, list[int]] = defaultdict(list)
        for at in among:
            stratum = self.strata[at]
            queue, counts = queues[stratum, self.labels[at]], arrived[stratum]
            turn = len(queue)
            queue.append(at)
            if turn == len(counts):
                counts.append(0)
            counts[turn] += 1
            if counts[turn] == len(self.classes):
                yield array("q", (queues[stratum, label][turn] for label in self.classes))
