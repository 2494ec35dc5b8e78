"""Minimal pairs: reading them, and whether a model prefers the good sentence of each."""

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
    *"good_column bad_column paradigms max_pairs".split(),
}


class Pair(NamedTuple):
    paradigm: str
    pair: str
    phenomenon: str
    good_text: str
    bad_text: str


def read_pairs(source: Path, options: ReadOptions) -> tuple[list[Pair], CorpusInfo]:
    own = options.model_dump(exclude_unset=True, include=_PAIR_KEYS)
    stream, corpus = read_source(source, PairOptions.parse(own))
    pairs = []
    for good in stream:
        if not good.pair:
            raise InputError(f"{source}: {NO_PAIRS}")
        pairs.append(Pair(*good.pair, good.text, next(stream).text))
    return pairs, corpus


def human_agreement(source: Path) -> dict[str, float]:
    """By paradigm, from the table that a manifest names, in the layout of BLiMP's."""
    if not is_manifest(source) or not (manifest := read_manifest(source)).agreement:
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
    """The log-probabilities of the good and of the bad sentences, in bits, as (variants, pairs)."""
    totals = []
    # A pair stays in one call, in which equal sentences get equal scores.
    for some in batches(pairs, lambda pair: len(pair.good_text), _PAIRS_AT_ONCE):
        texts = [text for pair in some for text in (pair.good_text, pair.bad_text)]
        totals += [-np.nansum(own, 1) for own in bits_by_token([*map(Sentence.from_text, texts)])]
    return np.stack(totals[::2], 1), np.stack(totals[1::2], 1)


def token_counts(reader: Reader, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Each pair's `good_tokens` and `bad_tokens`, and its score `by_token_count`.

    Every token lowers a sentence's probability, so a model that knows nothing prefers the shorter
    one. That scores 1 or 0, and equal counts score the half that a guess would.
    """
    good = np.array([len(ids) for ids, _ in reader.encode([pair.good_text for pair in pairs])])
    bad = np.array([len(ids) for ids, _ in reader.encode([pair.bad_text for pair in pairs])])
    scores = (np.sign(bad - good) + 1) / 2
    return pd.DataFrame({"good_tokens": good, "bad_tokens": bad, "by_token_count": scores})


def pair_doubts(reader: Reader, pairs: Sequence[Pair]) -> list[str]:
    ids = [own for own, _ in reader.encode([text for pair in pairs for text in pair[-2:]])]
    halves = list(zip(ids[::2], ids[1::2], strict=True))
    doubts = []
    if same := sum(good == bad for good, bad in halves):
        doubts.append(
            f"In {same:,} of {len(pairs):,} pairs the model sees the same tokens twice. "
            "They tie, and count as wrong."
        )
    unscored = reader.model.card.causal and not reader.frame.prefix
    if unscored and (apart := sum(good[0] != bad[0] for good, bad in halves)):
        doubts.append(
            f"{apart:,} of {len(pairs):,} pairs differ in their first token, which is not "
            "scored without a BOS token."
        )
    return doubts
