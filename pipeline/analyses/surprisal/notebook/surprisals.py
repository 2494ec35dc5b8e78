"""Surprisal for sentences, suites and minimal pairs given in a notebook.

The public calls read their input, open a `Reader` through `ModelArguments`, and pass both to one of
the `_frame` functions here. Each `stacklevel` makes a warning point at the user's own line.
"""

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
    pair_warnings,
    read_pairs,
    score_pairs,
    token_counts,
    with_pair_scores,
)
from pipeline.analyses.surprisal.compute.reader import Reader, model_warnings
from pipeline.analyses.surprisal.compute.suites import Suite, judge, read_suite, suite_sentences
from pipeline.analyses.surprisal.compute.top_tokens import top_tokens
from pipeline.analyses.surprisal.compute.words import word_table
from pipeline.analyses.surprisal.settings import BehaviourOptions
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.variants import PLAIN, lenses
from pipeline.notebook.arguments import as_list, as_path, as_source, as_text, sentence_with_words
from pipeline.notebook.identity import identify_weights
from pipeline.notebook.intervening import intervening
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.settings import EmbedSettings

_MAX_TOP = 10_000


@dataclass
class ModelArguments:
    """A public call's arguments about its model, from which a `Reader` is loaded."""

    model: str | os.PathLike[str]
    revision: str | None = None
    trust_remote_code: bool = False
    device: str = "auto"
    precision: str = "float32"
    interventions: Any = None

    def load(self, bos: bool = True, boundary: bool = False, masking: str = "token") -> Reader:
        """Check the arguments and load the model. The interventions are not applied here."""
        runtime = RuntimeSettings.parse({"device": self.device})
        precision = EmbedSettings.parse({"precision": self.precision}).precision
        masking = BehaviourOptions.parse({"masking": masking}).masking
        checkpoint = Checkpoint.find(as_source(self.model), self.revision, self.trust_remote_code)
        model = LanguageModel.load(checkpoint, runtime, head=True, precision=precision)
        if self.interventions is not None:
            # An eraser refuses any model but its own, so the card must identify the model.
            model.card = identify_weights(model.card, checkpoint)
        for message in model_warnings(model.card, bos):
            warnings.warn(message, stacklevel=5)
        return Reader(model, checkpoint.tokenizer, bos, boundary, masking=masking)

    @contextmanager
    def reader(self, bos: bool, boundary: bool, masking: str) -> Iterator[Reader]:
        """Load the model, and apply the interventions for as long as the context lasts."""
        reader = self.load(bos, boundary, masking)
        with intervening(reader.model, reader.tokenizer, self.interventions):
            yield reader


def load_suite(path: str | os.PathLike[str]) -> Suite:
    """Read the SyntaxGym suite at a path that the user gave."""
    return read_suite(as_path(path))


def load_pairs(source: Any, options: Mapping[str, Any]) -> list[Pair]:
    """Read minimal pairs from a path, or from a DataFrame with the columns of such a file."""
    read_options = ReadOptions.parse(options)
    if isinstance(source, pd.DataFrame):
        with TemporaryDirectory() as folder:
            # The table goes through a file, so that it is read exactly as a file would be.
            file = Path(folder, "pairs.jsonl")
            source.to_json(file, orient="records", lines=True, default_handler=str)
            try:
                pairs, corpus = read_pairs(file, read_options)
            except InputError as error:
                raise InputError(str(error).replace(str(file), "The DataFrame")) from None
    else:
        pairs, corpus = read_pairs(as_path(source), read_options)
    for message in notes_to_warn_of(corpus):
        warnings.warn(message, stacklevel=3)
    return pairs


def _parse_sentences(texts: Any) -> list[Sentence]:
    """Make a sentence of each entry, which is a string or a list of words."""
    sentences = []
    for index, entry in enumerate(as_list(texts, "sentences")):
        if isinstance(entry, list | tuple):
            sentences.append(sentence_with_words(entry, index))
        else:
            sentences.append(Sentence.from_text(as_text(entry, index).strip()))
    return sentences


def surprisal_frame(reader: Reader, texts: Any) -> pd.DataFrame:
    """Make a row for each word with its surprisal, and put the perplexity in `attrs`."""
    sentences = _parse_sentences(texts)
    table = word_table(sentences, reader(sentences))
    table.attrs["perplexity"] = reader.perplexity
    return table


def check_top(top: Any) -> None:
    """Refuse a number of likeliest tokens that `lens_frame` cannot list for each word."""
    if type(top) is not int or top < 0:
        raise InputError(f"top must be a number of tokens, and is {top!r}.")
    if top > _MAX_TOP:
        raise InputError(f"top: the limit is {_MAX_TOP:,} (got {top})")


def lens_frame(reader: Reader, texts: Any, top: int) -> pd.DataFrame:
    """Make a row for each word and layer, with its surprisal and its `top` likeliest tokens."""
    sentences = _parse_sentences(texts)
    variants = lenses(reader.model)
    bits_by_sentence = reader.by_word(sentences, variants)
    layer_tables = []
    for layer in range(len(variants)):
        surprisals = [bits[layer] for bits in bits_by_sentence]
        layer_tables.append(word_table(sentences, surprisals).assign(layer=layer))
    keys = ["sentence", "position", "layer"]
    table = pd.concat(layer_tables).sort_values(keys, ignore_index=True)
    table = table[["sentence", "position", "word", "layer", "surprisal"]]
    if not top:
        return table
    tokens = top_tokens(reader, sentences, top).groupby(keys)["token"].agg(list)
    return table.join(tokens.rename("top"), on=keys)


def suite_frame(reader: Reader, suite: Suite) -> pd.DataFrame:
    """Make a row for each item, with whether each prediction holds and whether all do."""
    surprisals = reader(suite_sentences(suite))
    return judge(suite, surprisals).items


def pairs_frame(reader: Reader, pairs: list[Pair]) -> pd.DataFrame:
    """Make a row for each pair, with both log-probabilities, the verdict and the token counts."""
    for message in pair_warnings(reader, pairs):
        warnings.warn(message, stacklevel=3)
    good, bad = score_pairs(pairs, lambda sentences: reader.by_token(sentences, PLAIN))
    names = pd.DataFrame(pairs)[["paradigm", "pair"]]
    return with_pair_scores(names, good[0], bad[0]).join(token_counts(reader, pairs))
