"""A corpus as a DataFrame."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping

import pandas as pd

from pipeline.corpora.bio import bio_spans, is_bio
from pipeline.corpora.formats.word_columns import TAGS
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.notebook.arguments import MessageWords, path_of
from pipeline.stats.splitting.vetting import conflicts
from pipeline.store.conversation import is_conversation

_OPTIONAL = ("split", "document", "heads", "tree")


def corpus_frame(path: str | os.PathLike[str], options: Mapping[str, object]) -> pd.DataFrame:
    stream, info = read_source(path_of(path), ReadOptions.parse(options))
    sentences = list(stream)
    names = list(dict.fromkeys(name for sentence in sentences for name in sentence.labels))
    for doubt in (*guesses(info), *_conflicts(sentences, info)):
        warnings.warn(str(doubt), stacklevel=3)
    columns: dict[str, object] = {
        "text": [s.text for s in sentences],
        "words": [
            MessageWords(s.words, s.text) if is_conversation(s.text) else s.words for s in sentences
        ],
    }
    if "senteval" in info.formats:
        columns["task"] = [next(iter(s.labels), None) for s in sentences]
        columns["label"] = [next(iter(s.labels.values()), None) for s in sentences]
    else:
        for name in names:
            values = pd.Series([sentence.labels.get(name) for sentence in sentences])
            numeric = is_regression(name, values.dropna(), info.regression, info.classification)
            columns["label" if info.labels == [name] else name] = (
                values.astype(float) if numeric else values
            )
    if info.second_text_column:
        columns["second"] = [s.second for s in sentences]
    for at, name in enumerate(("target", "second_target")[: len(info.target_columns)]):
        spans = [s.targets[at] for s in sentences]
        columns[name] = [s.whole_text[slice(*s.targets[at])] for s in sentences]
        columns[f"{name}_span"] = spans
    for name in _OPTIONAL:
        if any(found := [getattr(sentence, name) for sentence in sentences]):
            columns[name] = found
    for name in dict.fromkeys(name for sentence in sentences for name in sentence.columns):
        columns[f"word_{name}" if name in columns else name] = _word_column(sentences, name, info)
    if "columns" in info.formats:
        tags = {tag for sentence in sentences for tag in sentence.column(TAGS) if tag}
        if tags == {"O"} or is_bio(tags):
            columns["spans"] = [bio_spans(sentence.column(TAGS)) for sentence in sentences]
    frame = pd.DataFrame(columns)
    frame.attrs["notes"] = list(map(str, info.notes))
    return frame


def _conflicts(sentences: list[Sentence], info: CorpusInfo) -> Iterator[str]:
    """What the tasks stage would say of one text with several classes."""
    for name in info.labels:
        rows = [((s.whole_text, *s.targets), s.labels[name]) for s in sentences if name in s.labels]
        values = (label for _, label in rows)
        senteval = "senteval" in info.formats
        if senteval or not is_regression(name, values, info.regression, info.classification):
            yield from (f"{name}: {caution.message}" for caution in conflicts(rows))


def _word_column(sentences: list[Sentence], name: str, info: CorpusInfo) -> list[object]:
    """Numbers to regress come as floats, with NaN for a gap."""
    columns = [sentence.columns.get(name) for sentence in sentences]
    values = (value for column in columns for value in column or () if value)
    try:
        if name not in TREEBANK_COLUMNS and is_regression(
            name, values, info.regression, info.classification
        ):
            return [column and [float(value or math.nan) for value in column] for column in columns]
    except InputError as error:
        # The column may never be probed, and its sentences are sound.
        warnings.warn(f"{error} Until then its values are text.", stacklevel=4)
    return list(columns)
