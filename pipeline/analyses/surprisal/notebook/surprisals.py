"""Surprisal for sentences, suites and minimal pairs given in a notebook."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pipeline.analyses.surprisal.compute.pairs import (
    Pair,
    pair_doubts,
    read_pairs,
    score_pairs,
    token_counts,
)
from pipeline.analyses.surprisal.compute.reader import Reader, model_doubts
from pipeline.analyses.surprisal.compute.suites import Suite, judge, read_suite, suite_sentences
from pipeline.analyses.surprisal.compute.top_tokens import top_tokens
from pipeline.analyses.surprisal.compute.words import word_table
from pipeline.analyses.surprisal.settings import BehaviourOptions
from pipeline.analyses.usage.notebook.intervening import intervening
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.variants import PLAIN, lenses
from pipeline.notebook.arguments import listed, path_of, sentence_with_words, source_of, text_of
from pipeline.notebook.identity import identified
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.settings import EmbedSettings

_MAX_TOP = 10_000


@dataclass
class Reading:
    model: str | os.PathLike[str]
    revision: str | None = None
    trust_remote_code: bool = False
    device: str = "auto"
    precision: str = "float32"
    interventions: Any = None

    def load(self, bos: bool = True, boundary: bool = False, masking: str = "token") -> Reader:
        runtime = RuntimeSettings.parse({"device": self.device})
        precision = EmbedSettings.parse({"precision": self.precision}).precision
        masking = BehaviourOptions.parse({"masking": masking}).masking
        checkpoint = Checkpoint.find(source_of(self.model), self.revision, self.trust_remote_code)
        loaded = LanguageModel.load(checkpoint, runtime, head=True, precision=precision)
        if self.interventions is not None:
            loaded.card = identified(loaded.card, checkpoint)
        for message in model_doubts(loaded.card, bos):
            warnings.warn(message, stacklevel=5)
        return Reader(loaded, checkpoint.tokenizer, bos, boundary, masking=masking)

    @contextmanager
    def reader(self, bos: bool, boundary: bool, masking: str) -> Iterator[Reader]:
        reader = self.load(bos, boundary, masking)
        with intervening(reader.model, reader.tokenizer, self.interventions):
            yield reader


def load_suite(path: str | os.PathLike[str]) -> Suite:
    return read_suite(path_of(path))


def load_pairs(source: Any, options: Mapping[str, Any]) -> list[Pair]:
    """From a path, or from a DataFrame with the columns that a file would have."""
    reading = ReadOptions.parse(options)
    if isinstance(source, pd.DataFrame):
        with TemporaryDirectory() as folder:
            # Through a file, so that a table is read in one way wherever it comes from.
            file = Path(folder, "pairs.jsonl")
            source.to_json(file, orient="records", lines=True, default_handler=str)
            try:
                pairs, corpus = read_pairs(file, reading)
            except InputError as error:
                raise InputError(str(error).replace(str(file), "The DataFrame")) from None
    else:
        pairs, corpus = read_pairs(path_of(source), reading)
    for message in guesses(corpus):
        warnings.warn(message, stacklevel=3)
    return pairs


def _sentences(given: Any) -> list[Sentence]:
    return [
        sentence_with_words(entry, at)
        if isinstance(entry, list | tuple)
        else Sentence.from_text(text_of(entry, at).strip())
        for at, entry in enumerate(listed(given, "sentences"))
    ]


def surprisal_frame(reader: Reader, given: Any) -> pd.DataFrame:
    sentences = _sentences(given)
    table = word_table(sentences, reader(sentences))
    table.attrs["perplexity"] = reader.perplexity
    return table


def check_top(top: Any) -> None:
    """Refuses a number of likeliest tokens that `lens_frame` cannot list for each word."""
    if type(top) is not int or top < 0:
        raise InputError(f"top must be a number of tokens, and is {top!r}.")
    if top > _MAX_TOP:
        raise InputError(f"top: the limit is {_MAX_TOP:,} (got {top})")


def lens_frame(reader: Reader, given: Any, top: int) -> pd.DataFrame:
    sentences, variants = _sentences(given), lenses(reader.model)
    bits = reader.by_word(sentences, variants)
    layers = [
        word_table(sentences, [own[layer] for own in bits]).assign(layer=layer)
        for layer in range(len(variants))
    ]
    keys = ["sentence", "position", "layer"]
    table = pd.concat(layers).sort_values(keys, ignore_index=True)
    table = table[["sentence", "position", "word", "layer", "surprisal"]]
    if not top:
        return table
    tokens = top_tokens(reader, sentences, top).groupby(keys)["token"].agg(list)
    return table.join(tokens.rename("top"), on=keys)


def suite_frame(reader: Reader, suite: Suite) -> pd.DataFrame:
    return judge(suite, reader(suite_sentences(suite))).items


def pairs_frame(reader: Reader, pairs: list[Pair]) -> pd.DataFrame:
    for message in pair_doubts(reader, pairs):
        warnings.warn(message, stacklevel=3)
    (good,), (bad,) = score_pairs(pairs, lambda some: reader.by_token(some, PLAIN))
    names = pd.DataFrame(pairs)[["paradigm", "pair"]]
    return names.assign(good=good, bad=bad, correct=good > bad).join(token_counts(reader, pairs))
