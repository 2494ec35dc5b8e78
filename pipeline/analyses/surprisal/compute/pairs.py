"""Minimal pairs: reading them, and scoring whether a model prefers the good sentence of each."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.reader import Reader
from pipeline.corpora.download import fetch
from pipeline.corpora.manifest import is_manifest, read_manifest
from pipeline.corpora.minimal_pairs import NO_PAIRS, PairOptions
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.runtime.batches import batches

_PAIRS_AT_ONCE = 1000
# The other keys of a corpus are about columns that scoring does not read.
_PAIR_KEYS = {
    *"format encoding delimiter quoting sheet header trim".split(),
    *"good_column bad_column pair_lines paradigms max_pairs".split(),
    *"prompt_column system_column prompt_as".split(),
}


class Pair(NamedTuple):
    """An acceptable and an unacceptable sentence. The fields become the columns of a table."""

    paradigm: str
    pair: str
    phenomenon: str
    good_text: str
    bad_text: str


def read_pairs(source: Path, options: ReadOptions) -> tuple[list[Pair], CorpusInfo]:
    """Read the minimal pairs of a source, and describe the source."""
    pair_options = options.model_dump(exclude_unset=True, include=_PAIR_KEYS)
    if options.good_column and options.text_column:
        # Beside a good and a bad answer, the text is what both go on from.
        pair_options["prompt_column"] = options.text_column
    sentences, corpus = read_source(source, PairOptions.parse(pair_options))
    pairs = []
    for good in sentences:
        if not good.pair:
            raise InputError(f"{source}: {NO_PAIRS}")
        # Each good sentence is followed by its bad one.
        bad = next(sentences)
        pairs.append(Pair(*good.pair, good.text, bad.text))
    return pairs, corpus


def human_agreement(source: Path) -> dict[str, float]:
    """Return how often people agreed with the labels of each paradigm.

    A manifest may name a table of these, in the layout of BLiMP's. Other sources have none.
    """
    if not is_manifest(source):
        return {}
    manifest = read_manifest(source)
    if not manifest.agreement:
        return {}
    path = fetch(manifest, manifest.agreement)
    try:
        table = pd.read_csv(path, index_col="Condition")
        return dict(table["total_mean"].astype(float).dropna())
    except (KeyError, ValueError):
        raise InputError(f"{path} needs the columns Condition and total_mean.") from None


def score_pairs(
    pairs: Sequence[Pair], bits_by_token: Callable[[list[Sentence]], list[NDArray]]
) -> tuple[NDArray, NDArray]:
    """Compute the log-probability of both sentences of each pair.

    Args:
        pairs: Both sentences of a pair are scored in one call, so equal sentences tie exactly.
        bits_by_token: Gives each sentence's surprisals, as (variants, tokens).

    Returns:
        The log-probabilities in bits of the good and of the bad sentences, each (variants, pairs).
    """
    log_probabilities = []
    for batch in batches(pairs, lambda pair: len(pair.good_text), _PAIRS_AT_ONCE):
        sentences = [Sentence.from_text(text) for text in _interleave_texts(batch)]
        log_probabilities += [-np.nansum(bits, 1) for bits in bits_by_token(sentences)]
    return np.stack(log_probabilities[::2], 1), np.stack(log_probabilities[1::2], 1)


def with_pair_scores(pairs: pd.DataFrame, good: NDArray, bad: NDArray) -> pd.DataFrame:
    """Add both log-probabilities, and whether the good one is higher. A tie is wrong."""
    return pairs.assign(good=good, bad=bad, correct=good > bad)


def token_counts(reader: Reader, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Count each pair's `good_tokens` and `bad_tokens`, and score the baseline `by_token_count`.

    Every token lowers a sentence's probability, so a model that knows nothing prefers the shorter
    sentence. That preference scores 1 or 0. Equal counts score a half, as a guess would.
    """
    good = np.array([len(ids) for ids, _ in reader.encode([pair.good_text for pair in pairs])])
    bad = np.array([len(ids) for ids, _ in reader.encode([pair.bad_text for pair in pairs])])
    scores = (np.sign(bad - good) + 1) / 2
    return pd.DataFrame({"good_tokens": good, "bad_tokens": bad, "by_token_count": scores})


def pair_warnings(reader: Reader, pairs: Sequence[Pair]) -> list[str]:
    """Return warnings about pairs whose difference this model cannot score."""
    token_ids = [ids for ids, _ in reader.encode(_interleave_texts(pairs))]
    encoded_pairs = list(zip(token_ids[::2], token_ids[1::2], strict=True))
    warnings = []
    identical = sum(good == bad for good, bad in encoded_pairs)
    if identical:
        warnings.append(
            f"In {identical:,} of {len(pairs):,} pairs the model sees the same tokens twice. "
            "They tie, and count as wrong."
        )
    if reader.model.card.causal and not reader.frame.prefix:
        differing = sum(good[0] != bad[0] for good, bad in encoded_pairs)
        if differing:
            warnings.append(
                f"{differing:,} of {len(pairs):,} pairs differ in their first token, which is not "
                "scored without a BOS token."
            )
    return warnings


def _interleave_texts(pairs: Sequence[Pair]) -> list[str]:
    """List each pair's good text, followed by its bad text."""
    texts = []
    for pair in pairs:
        texts += [pair.good_text, pair.bad_text]
    return texts
