"""Which sentences of a corpus the word-level tasks use."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.stats.splitting.grouping import group_rows
from pipeline.stats.splitting.partition import partition
from pipeline.stats.splitting.splits import SHARES, made_splits, seeded_rank
from pipeline.tasks.arrivals import Arrivals
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.spool import Spool


class WordSample(NamedTuple):
    sentences: list[Sentence]
    """A text recurs where the user's own columns label it in another way."""
    notes: list[str]
    arrivals: Arrivals
    made_splits: tuple[str, ...]
    groups: dict[str, str]
    """By text, its group."""


class _Entry(NamedTuple):
    """What choosing needs of a sentence. Its annotation, many times larger, waits on disk."""

    rank: int
    at: int
    text: str
    words: int
    document: str | None
    split: str | None
    labelling: int


def choose_sentences(
    sentences: Iterable[Sentence],
    settings: WordSettings,
    test_only: bool = False,
) -> WordSample:
    """Sentences with their splits, within the cap. The tasks asked for play no part."""
    longest = settings.max_length or float("inf")
    fitting = (s for s in sentences if settings.min_length <= len(s.words) <= longest)
    spool, arrivals = Spool(Sentence), Arrivals()
    given_splits: set[str | None] = set()

    def entries() -> Iterator[_Entry]:
        for at, s in enumerate(fitting):
            spool.append(s.fields())
            arrivals.add(s.text)
            given_splits.add(s.split)
            rank = seeded_rank(s.text.casefold(), settings.seed)
            own = [item for item in s.columns.items() if item[0] not in TREEBANK_COLUMNS]
            labelling = seeded_rank(own, "") if own else 0
            yield _Entry(rank, at, s.text, len(s.words), s.document, s.split, labelling)

    cap = settings.max_words
    # Splits come before the cap and with every duplicate, as they do for fine-tuning.
    offered = entries() if test_only else _placed(sorted(entries()), settings.seed)
    copies: dict[tuple[str, int], list[_Entry]] = {}
    for entry in heapq.nsmallest(cap, offered) if cap else sorted(offered):
        copies.setdefault((entry.text.casefold(), entry.labelling), []).append(entry)
    pool = [same[0] for same in copies.values()]
    shares = {"test": 1} if test_only else SHARES
    chosen, repeats = [], 0
    used: Counter[str] = Counter()
    for entry in pool:
        split = "test" if test_only else str(entry.split)
        if not cap or used[split] + entry.words <= cap * shares[split]:
            used[split] += entry.words
            repeats += len(copies[entry.text.casefold(), entry.labelling]) - 1
            chosen.append(replace(spool[entry.at], split=split))
    chosen.sort(key=lambda sentence: (len(sentence.text), sentence.text))
    # A text has one set of vectors, and so one division into words and one group.
    first = {sentence.text: sentence for sentence in reversed(chosen)}
    alike = [
        replace(sentence, document=first[sentence.text].document)
        for sentence in chosen
        if sentence.spans == first[sentence.text].spans
    ]
    sayings = (
        (repeats, "sentences repeat another and its labels, and count once"),
        (len(chosen) - len(alike), "sentences divide another's text differently, and are left out"),
    )
    notes = [f"{count:,} {saying}." for count, saying in sayings if count]
    grouping = group_rows([s.text for s in alike], [s.document for s in alike])
    groups = dict(zip((sentence.text for sentence in alike), grouping.names, strict=True))
    return WordSample(alike, notes + grouping.notes, arrivals, made_splits(given_splits), groups)


def _placed(entries: list[_Entry], seed: int) -> list[_Entry]:
    texts, documents = [e.text for e in entries], [e.document for e in entries]
    made = partition(texts, documents, [e.split for e in entries], [0] * len(entries), seed)
    return [entry._replace(split=split) for entry, split in zip(entries, made.splits, strict=True)]
