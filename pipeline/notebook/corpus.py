"""A corpus as a DataFrame."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pipeline.corpora.bio import bio_spans, is_bio
from pipeline.corpora.formats.word_columns import TAGS
from pipeline.corpora.labels import is_regression
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses, read_source

_OPTIONAL = ("split", "document", "heads", "tree")


def corpus_frame(path: str | os.PathLike[str], options: Mapping[str, object]) -> pd.DataFrame:
    stream, info = read_source(Path(path), ReadOptions.parse(options))
    sentences = list(stream)
    for guess in guesses(info):
        warnings.warn(guess, stacklevel=3)
    names = list(dict.fromkeys(name for sentence in sentences for name in sentence.labels))
    columns: dict[str, object] = {
        "text": [s.text for s in sentences],
        "words": [s.words for s in sentences],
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
        columns[f"word_{name}" if name in columns else name] = [
            s.columns.get(name) for s in sentences
        ]
    if "columns" in info.formats:
        tags = {tag for sentence in sentences for tag in sentence.column(TAGS) if tag}
        if tags == {"O"} or is_bio(tags):
            columns["spans"] = [bio_spans(sentence.column(TAGS)) for sentence in sentences]
    frame = pd.DataFrame(columns)
    frame.attrs["notes"] = list(map(str, info.notes))
    return frame
