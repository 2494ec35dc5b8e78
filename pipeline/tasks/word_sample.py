"""Chooses the sentences of a corpus that the word tasks use.

Each sentence gets a pseudo-random rank from its text and the seed. Sentences are taken in the order
of their ranks, until each split has its share of `words.max_words`. The choice does not depend on
which tasks are asked for, so asking for another task chooses no other sentences.
"""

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
    """The sentences for the word tasks, and what those tasks share."""

    sentences: list[Sentence]
    """Each has a split. A text recurs if the user's own columns label it in another way."""
    notes: list[str]
    arrivals: Arrivals
    made_splits: tuple[str, ...]
    """Those of dev and test that the corpus did not give."""
    groups: dict[str, str]
    """The group of each text."""


class _Stub(NamedTuple):
    """What choosing needs to know of a sentence. Stubs sort by rank, and then by arrival."""

    rank: int
    number: int
    """Its index in the spool, where its annotation waits. That is many times larger."""
    text: str
    word_count: int
    document: str | None
    split: str | None
    labels_digest: int
    """A digest of the user's own columns, which tells two labellings of one text apart."""


class _SpooledCorpus:
    """The sentences of a suitable length. The attributes fill up as `read` runs."""

    def __init__(self) -> None:
        self.sentences = Spool(Sentence)
        self.arrivals = Arrivals()
        self.given_splits: set[str | None] = set()

    def read(self, sentences: Iterable[Sentence], settings: WordSettings) -> Iterator[_Stub]:
        """Store each sentence of a suitable length, and yield its stub."""
        max_length = settings.max_length or float("inf")
        number = 0
        for sentence in sentences:
            word_count = len(sentence.words)
            if not settings.min_length <= word_count <= max_length:
                continue
            text = sentence.text
            self.sentences.append(sentence.fields())
            self.arrivals.add(text)
            self.given_splits.add(sentence.split)

            rank = seeded_rank(text.casefold(), settings.seed)
            columns = sentence.columns.items()
            user_columns = [column for column in columns if column[0] not in TREEBANK_COLUMNS]
            digest = seeded_rank(user_columns, "") if user_columns else 0
            yield _Stub(rank, number, text, word_count, sentence.document, sentence.split, digest)
            number += 1


def choose_sentences(
    sentences: Iterable[Sentence],
    settings: WordSettings,
    test_only: bool = False,
) -> WordSample:
    """Choose sentences within the cap on words, and give each a split and a group.

    Args:
        sentences: They are read once, and need not fit in memory.
        settings: The params under `words`.
        test_only: Whether all sentences go to the test split.
    """
    corpus = _SpooledCorpus()
    stubs: Iterable[_Stub] = corpus.read(sentences, settings)
    if not test_only:
        # Fine-tuning makes its splits before any cap and with every duplicate. Doing the same here
        # holds out the same sentences.
        stubs = _assign_splits(sorted(stubs), settings.seed)
    chosen_stubs, repeat_count = _take_within_cap(stubs, settings.max_words, test_only)

    chosen = [replace(corpus.sentences[stub.number], split=stub.split) for stub in chosen_stubs]
    chosen.sort(key=lambda sentence: (len(sentence.text), sentence.text))
    consistent = _with_one_division_per_text(chosen)

    notes = []
    if repeat_count:
        notes.append(f"{repeat_count:,} sentences repeat another and its labels, and count once.")
    left_out = len(chosen) - len(consistent)
    if left_out:
        notes.append(f"{left_out:,} sentences divide another's text differently, and are left out.")

    texts = [sentence.text for sentence in consistent]
    grouping = group_rows(texts, [sentence.document for sentence in consistent])
    return WordSample(
        sentences=consistent,
        notes=notes + grouping.notes,
        arrivals=corpus.arrivals,
        made_splits=made_splits(corpus.given_splits),
        groups=dict(zip(texts, grouping.names, strict=True)),
    )


def _assign_splits(stubs: list[_Stub], seed: int) -> list[_Stub]:
    """Keep the splits that the corpus gives, and make those that it lacks."""
    texts = [stub.text for stub in stubs]
    documents = [stub.document for stub in stubs]
    given_splits = [stub.split for stub in stubs]
    splits = partition(texts, documents, given_splits, [0] * len(stubs), seed).splits
    return [stub._replace(split=split) for stub, split in zip(stubs, splits, strict=True)]


def _take_within_cap(
    stubs: Iterable[_Stub], cap: int | None, test_only: bool
) -> tuple[list[_Stub], int]:
    """Take sentences by rank, while they fit into their split's share of `cap` words.

    Of sentences with the same text and the same labels, only the first is taken.

    Returns:
        The stubs that were taken, each with its split, and how many repeats of them were not.
    """
    # A sentence has at least one word, so no more than `cap` sentences can be taken.
    by_rank = heapq.nsmallest(cap, stubs) if cap else sorted(stubs)
    copies_by_content: dict[tuple[str, int], list[_Stub]] = {}
    for stub in by_rank:
        copies_by_content.setdefault((stub.text.casefold(), stub.labels_digest), []).append(stub)

    shares = {"test": 1} if test_only else SHARES
    words_by_split: Counter[str] = Counter()
    chosen = []
    repeat_count = 0
    for copies in copies_by_content.values():
        stub = copies[0]
        split = "test" if test_only else str(stub.split)
        if not cap or words_by_split[split] + stub.word_count <= cap * shares[split]:
            words_by_split[split] += stub.word_count
            repeat_count += len(copies) - 1
            chosen.append(stub._replace(split=split))
    return chosen, repeat_count


def _with_one_division_per_text(sentences: list[Sentence]) -> list[Sentence]:
    """Make the sentences that share a text agree with the first of them.

    A text has one set of vectors, so it can have only one division into words and one group. A
    sentence that divides the text differently is left out. The others get the first one's document.
    """
    first_by_text: dict[str, Sentence] = {}
    consistent = []
    for sentence in sentences:
        first = first_by_text.setdefault(sentence.text, sentence)
        if sentence.spans == first.spans:
            consistent.append(replace(sentence, document=first.document))
    return consistent
