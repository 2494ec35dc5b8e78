"""What is measured under an intervention: word prediction, minimal pairs or suites."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.pairs import pair_doubts, read_pairs, score_pairs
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

_USUAL_SENTENCES = 500
_FEWEST_ITEMS = 10
_CANDIDATES_A_SENTENCE = 5
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED_WORDS = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{4}")


class Scorer(Protocol):
    """As a `Reader`, under every variant."""

    reader: Reader

    def by_token(self, sentences: Sequence[Sentence]) -> list[NDArray]: ...

    def by_word(self, sentences: Sequence[Sentence]) -> list[NDArray]: ...


@dataclass
class Behaviour:
    kind: str
    corpus: CorpusInfo
    size: int
    """In sentences."""
    measure: Callable[[Scorer], tuple[pd.DataFrame, NDArray]]
    """A row an item, with `subject`, `text`, `group` and `weight`; and (variants, items).

    A score is the sum of the values over the sum of the weights.
    """
    doubts: Callable[[Reader], list[str]] = field(default=lambda reader: [])


def read_behaviour(source: Path, options: InterventionOptions, seen: Container[int]) -> Behaviour:
    """Without the sentences that are `seen`, on which the eraser or the probe was fitted."""
    if options.suites:
        return _suites(source, options)
    return (_pairs if options.pairs else _words)(source, options, seen)


def _words(source: Path, options: InterventionOptions, seen: Container[int]) -> Behaviour:
    if options.label_columns is None:
        options = options.model_copy(update={"label_columns": ()})
    stream, corpus = read_source(source, options)

    wanted = options.max_sentences or _USUAL_SENTENCES
    # A masked model may hide no token of a short sentence, and then another takes its place.
    drawn = nsmallest(
        _CANDIDATES_A_SENTENCE * wanted,
        _usable(stream, seen, source),
        key=lambda sentence: (sentence.split != "test", seeded_rank(sentence.text, 0)),
    )
    size = min(wanted, len(drawn))
    _require_enough(size, "sentences of several words", source)

    def measure(scorer: Scorer) -> tuple[pd.DataFrame, NDArray]:
        rows: list[tuple[object, ...]] = []
        totals = []
        taken = 0
        while len(rows) < wanted and taken < len(drawn):
            batch = _by_length(drawn[taken : taken + wanted - len(rows)], scorer.reader)
            taken += len(batch)
            batch_bits = scorer.by_token([*map(as_written, batch)])
            for sentence, bits in zip(batch, batch_bits, strict=True):
                tokens = np.isfinite(bits[0]).sum()
                if tokens:
                    group = sentence.document or sentence.text
                    rows.append((corpus.title, sentence.text, group, tokens))
                    totals.append(np.nansum(bits, 1))
        if not rows:
            raise InputError(f"The model predicted no token of {source}.")
        # The report cites what was measured, and not the size of the file.
        corpus.sentences = len(rows)
        return _items(rows), np.stack(totals, 1)

    return Behaviour("words", corpus, size, measure)


def _usable(
    sentences: Iterable[Sentence], seen: Container[int], source: Path
) -> Iterator[Sentence]:
    """Each text once, unless it was seen, or is a single word and so has no context."""
    met: set[int] = set()
    for sentence in sentences:
        if sentence.pair:
            raise InputError(f"{source} holds minimal pairs, so set `pairs: true`.")
        digest = text_digest(sentence.text)
        if digest not in seen and digest not in met and _has_several_words(sentence.text):
            met.add(digest)
            yield sentence


def _has_several_words(text: str) -> bool:
    words = [word for word in text.split() if any(map(str.isalnum, word))]
    return len(words) > 1 or _UNSPACED_WORDS.search(text) is not None


def _by_length(sentences: Sequence[Sentence], reader: Reader) -> list[Sentence]:
    """Sentences of one length share a pass."""
    texts = [sentence.text for sentence in sentences]
    lengths = {text: len(ids) for text, (ids, _) in zip(texts, reader.encode(texts), strict=True)}
    return sorted(sentences, key=lambda sentence: (lengths[sentence.text], sentence.text))


def _pairs(source: Path, options: InterventionOptions, seen: Container[int]) -> Behaviour:
    every, corpus = read_pairs(source, options.model_copy(update={"max_pairs": None}))
    pairs, counts = [], Counter[str]()
    for pair in every:
        is_new = all(text_digest(text) not in seen for text in (pair.good_text, pair.bad_text))
        if is_new and counts[pair.paradigm] != options.max_pairs:
            counts[pair.paradigm] += 1
            pairs.append(pair)
    _require_enough(len(pairs), "pairs", source)
    corpus.sentences = 2 * len(pairs)

    def measure(scorer: Scorer) -> tuple[pd.DataFrame, NDArray]:
        good, bad = score_pairs(pairs, scorer.by_token)
        rows = [(pair.paradigm, pair.good_text, pair.good_text, 1) for pair in pairs]
        return _items(rows), (good > bad).astype(float)

    return Behaviour("pairs", corpus, 2 * len(pairs), measure, lambda own: pair_doubts(own, pairs))


def _suites(source: Path, options: InterventionOptions) -> Behaviour:
    suites, corpus = find_suites(source, options.suites)

    def measure(scorer: Scorer) -> tuple[pd.DataFrame, NDArray]:
        rows, values = [], []
        for suite in suites:
            each_variant = zip(*scorer.by_word(suite_sentences(suite)), strict=True)
            values.append([judge(suite, bits).items["correct"] for bits in each_variant])
            rows += [(suite.name, f"item {n}", f"{suite.name} {n}", 1) for n in suite.items]
        return _items(rows), np.hstack(values).astype(float)

    size = sum(len(suite_sentences(suite)) for suite in suites)
    return Behaviour("suites", corpus, size, measure)


def _items(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["subject", "text", "group", "weight"])


def _require_enough(count: int, what: str, source: Path) -> None:
    if count < _FEWEST_ITEMS:
        raise InputError(
            f"{source} gives {count} {what} that the concept was not fitted on, and an effect "
            f"needs at least {_FEWEST_ITEMS}."
        )
