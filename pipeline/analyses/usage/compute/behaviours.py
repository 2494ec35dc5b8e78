"""What is measured under an intervention: word prediction, minimal pairs or suites.

A behaviour reads its source when it is made, which is before the model is loaded. Later it asks a
scorer for surprisals under every variant of the model, and turns them into a value for each item.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.pairs import Pair, pair_warnings, read_pairs, score_pairs
from pipeline.analyses.surprisal.compute.reader import Reader
from pipeline.analyses.surprisal.compute.suite_files import find_suites
from pipeline.analyses.surprisal.compute.suites import judge, suite_sentences
from pipeline.analyses.surprisal.compute.words import as_written
from pipeline.analyses.usage.settings import InterventionOptions
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.stats.stored import text_digest

_DEFAULT_SENTENCES = 500
_MIN_ITEMS = 10
_CANDIDATES_PER_SENTENCE = 5
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED_WORDS = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{4}")


class Scorer(Protocol):
    """Gives surprisals as a `Reader` does, under every variant of the model."""

    reader: Reader

    def by_token(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Return each sentence's surprisals, as (variants, tokens)."""

    def by_word(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Return each sentence's surprisals, as (variants, words)."""


class _Item(NamedTuple):
    """A sentence, a pair or an item of a suite. The fields become the columns of a table."""

    subject: str
    """The corpus, paradigm or suite to which it belongs."""
    text: str
    group: str
    """Items of one group are not independent of each other."""
    weight: int


class Measurement(NamedTuple):
    """A behaviour's values. A variant's score is the sum of its values over that of the weights."""

    items: pd.DataFrame
    """A row for each item, with `subject`, `text`, `group` and `weight`."""
    values: NDArray
    """As (variants, items)."""


class Behaviour(ABC):
    """Something that a model does, and that an intervention may change."""

    kind: str
    """The name under which results record it."""
    corpus: CorpusInfo
    sentence_count: int
    """About how many sentences `measure` scores."""

    @abstractmethod
    def measure(self, scorer: Scorer) -> Measurement:
        """Compute the value of each item under each variant of the model."""

    def warnings(self, reader: Reader) -> list[str]:
        """Return any warnings about how this model reads the items."""
        return []


def read_behaviour(source: Path, options: InterventionOptions, seen: Container[int]) -> Behaviour:
    """Read the behaviour that the options ask for.

    Args:
        source: Holds suites, minimal pairs or a corpus.
        options: They say which of these it holds.
        seen: The digests of the texts on which the eraser or the probe was fitted. Such sentences
            and pairs are left out.
    """
    if options.suites:
        return _Suites(source, options)
    if options.pairs:
        return _MinimalPairs(source, options, seen)
    return _WordPrediction(source, options, seen)


class _WordPrediction(Behaviour):
    """Bits per token on a sample of a corpus. The sample takes the test split first."""

    kind = "words"

    def __init__(self, source: Path, options: InterventionOptions, seen: Container[int]) -> None:
        if options.label_columns is None:
            options = options.model_copy(update={"label_columns": ()})
        self.source = source
        sentences, self.corpus = read_source(source, options)
        self.wanted = options.max_sentences or _DEFAULT_SENTENCES
        # A masked model may hide no token of a short sentence, and then another takes its place.
        self.candidates = nsmallest(
            _CANDIDATES_PER_SENTENCE * self.wanted,
            _usable_sentences(sentences, seen, source),
            key=lambda sentence: (sentence.split != "test", seeded_rank(sentence.text, 0)),
        )
        self.sentence_count = min(self.wanted, len(self.candidates))
        _require_enough(self.sentence_count, "sentences of several words", source)

    def measure(self, scorer: Scorer) -> Measurement:
        """Sum each sentence's surprisal. Its weight is the number of tokens that were scored."""
        items: list[_Item] = []
        totals = []
        start = 0
        while len(items) < self.wanted and start < len(self.candidates):
            end = start + self.wanted - len(items)
            batch = _sort_by_length(self.candidates[start:end], scorer.reader)
            start = end
            batch_bits = scorer.by_token([as_written(sentence) for sentence in batch])
            for sentence, bits in zip(batch, batch_bits, strict=True):
                scored_tokens = np.isfinite(bits[0]).sum()
                if scored_tokens:
                    group = sentence.document or sentence.text
                    items.append(_Item(self.corpus.title, sentence.text, group, scored_tokens))
                    totals.append(np.nansum(bits, 1))
        if not items:
            raise InputError(f"The model predicted no token of {self.source}.")
        # The report cites what was measured, and not the size of the file.
        self.corpus.sentences = len(items)
        return Measurement(pd.DataFrame(items), np.stack(totals, 1))


def _usable_sentences(
    sentences: Iterable[Sentence], seen: Container[int], source: Path
) -> Iterator[Sentence]:
    """Yield each text once, unless it was seen, or is a single word and so has no context."""
    digests: set[int] = set()
    for sentence in sentences:
        if sentence.pair:
            raise InputError(f"{source} holds minimal pairs, so set `pairs: true`.")
        digest = text_digest(sentence.text)
        if digest not in seen and digest not in digests and _has_several_words(sentence.text):
            digests.add(digest)
            yield sentence


def _has_several_words(text: str) -> bool:
    words = [word for word in text.split() if any(map(str.isalnum, word))]
    return len(words) > 1 or _UNSPACED_WORDS.search(text) is not None


def _sort_by_length(sentences: Sequence[Sentence], reader: Reader) -> list[Sentence]:
    """Sort by the number of tokens, because sentences of one length can share a pass."""
    texts = [sentence.text for sentence in sentences]
    lengths = {text: len(ids) for text, (ids, _) in zip(texts, reader.encode(texts), strict=True)}
    return sorted(sentences, key=lambda sentence: (lengths[sentence.text], sentence.text))


class _MinimalPairs(Behaviour):
    """Accuracy on minimal pairs."""

    kind = "pairs"

    def __init__(self, source: Path, options: InterventionOptions, seen: Container[int]) -> None:
        # `max_pairs` is applied below, so that pairs which were seen do not count toward it.
        all_pairs, self.corpus = read_pairs(source, options.model_copy(update={"max_pairs": None}))
        self.pairs: list[Pair] = []
        counts: Counter[str] = Counter()
        for pair in all_pairs:
            was_seen = text_digest(pair.good_text) in seen or text_digest(pair.bad_text) in seen
            if not was_seen and counts[pair.paradigm] != options.max_pairs:
                counts[pair.paradigm] += 1
                self.pairs.append(pair)
        _require_enough(len(self.pairs), "pairs", source)
        self.sentence_count = 2 * len(self.pairs)
        self.corpus.sentences = self.sentence_count

    def measure(self, scorer: Scorer) -> Measurement:
        """Give a pair 1 if its good sentence is the likelier, and otherwise 0."""
        good, bad = score_pairs(self.pairs, scorer.by_token)
        items = []
        for pair in self.pairs:
            items.append(_Item(pair.paradigm, pair.good_text, group=pair.good_text, weight=1))
        return Measurement(pd.DataFrame(items), (good > bad).astype(float))

    def warnings(self, reader: Reader) -> list[str]:
        """Warn of pairs whose difference this model cannot score."""
        return pair_warnings(reader, self.pairs)


class _Suites(Behaviour):
    """Accuracy on SyntaxGym suites."""

    kind = "suites"

    def __init__(self, source: Path, options: InterventionOptions) -> None:
        self.suites, self.corpus = find_suites(source, options.suites)
        self.sentence_count = sum(len(suite_sentences(suite)) for suite in self.suites)

    def measure(self, scorer: Scorer) -> Measurement:
        """Give an item 1 if all predictions of its suite hold, and otherwise 0."""
        items = []
        verdicts = []
        for suite in self.suites:
            bits_by_variant = zip(*scorer.by_word(suite_sentences(suite)), strict=True)
            verdicts.append([judge(suite, bits).items["correct"] for bits in bits_by_variant])
            for number in suite.items:
                group = f"{suite.name} {number}"
                items.append(_Item(suite.name, f"item {number}", group, weight=1))
        return Measurement(pd.DataFrame(items), np.hstack(verdicts).astype(float))


def _require_enough(count: int, noun: str, source: Path) -> None:
    """Refuse a source with too few items to show an effect."""
    if count < _MIN_ITEMS:
        raise InputError(
            f"{source} gives {count} {noun} that the concept was not fitted on, and an effect "
            f"needs at least {_MIN_ITEMS}."
        )
