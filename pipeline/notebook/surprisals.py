"""Surprisal for sentences and suites given in a notebook."""

import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.corpora.sentence import Sentence
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.notebook.arguments import listed, text_of, words_of
from pipeline.runtime.settings import RuntimeSettings
from pipeline.surprisal.reader import Reader, lacking_bos
from pipeline.surprisal.suites import Suite, read_suite, run_suite
from pipeline.surprisal.words import word_table
from pipeline.vectors.settings import EmbedSettings


def load_reader(
    model: str | os.PathLike[str],
    revision: str | None,
    trust_remote_code: bool,
    device: str,
    bos: bool,
    boundary: bool,
    precision: str = "float32",
) -> Reader:
    runtime = RuntimeSettings.parse({"device": device})
    precision = EmbedSettings.parse({"precision": precision}).precision
    checkpoint = Checkpoint.find(os.fspath(model), revision, trust_remote_code)
    loaded = LanguageModel.load(checkpoint, runtime, head=True, precision=precision)
    for message in lacking_bos(loaded.card, bos):
        warnings.warn(message, stacklevel=3)
    return Reader(loaded, checkpoint.tokenizer, bos, boundary)


def load_suite(path: str | os.PathLike[str]) -> Suite:
    return read_suite(Path(path))


def surprisal_frame(reader: Reader, given: Any) -> pd.DataFrame:
    sentences = [
        Sentence.from_words(words_of(entry, at))
        if isinstance(entry, list | tuple)
        else Sentence.from_text(text_of(entry, at).strip())
        for at, entry in enumerate(listed(given, "sentences"))
    ]
    table = word_table(sentences, reader(sentences))
    table.attrs["perplexity"] = reader.perplexity
    return table


def suite_frame(reader: Reader, suite: Suite) -> pd.DataFrame:
    return run_suite(suite, reader)[0]
