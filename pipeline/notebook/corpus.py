"""Reads a corpus into a DataFrame with one row for each sentence, for `read_corpus`.

The columns come in this order: the text and its words, the labels, the second text and the targets,
what else is known of a sentence, and the columns that have one value for each word.
"""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import pandas as pd

from pipeline.corpora.bio import bio_spans, is_bio
from pipeline.corpora.formats.word_columns import TAGS
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.notebook.arguments import MessageWords, as_path
from pipeline.stats.splitting.vetting import conflicts
from pipeline.store.conversation import is_conversation
from pipeline.store.joint_label import split_numbers

# These fields of a sentence become columns if any sentence has a value.
_OPTIONAL_FIELDS = ("split", "document", "heads", "tree")
_TARGET_COLUMNS = ("target", "second_target")

_Columns = dict[str, object]


def corpus_frame(path: str | os.PathLike[str], options: Mapping[str, object]) -> pd.DataFrame:
    """Read a corpus, and warn of what the reader had to guess and of conflicting labels.

    Args:
        path: A file, a folder or a manifest.
        options: The fields of `ReadOptions`.

    Returns:
        The table. Its `attrs["notes"]` holds the notes of the reader.
    """
    stream, info = read_source(as_path(path), ReadOptions.parse(options))
    sentences = list(stream)
    for doubt in (*notes_to_warn_of(info), *_label_conflicts(sentences, info)):
        # The stack levels in this file point at the line that called the API.
        warnings.warn(str(doubt), stacklevel=3)

    columns: _Columns = {
        "text": [sentence.text for sentence in sentences],
        "words": [_words(sentence) for sentence in sentences],
    }
    columns |= _label_columns(sentences, info)
    if info.second_text_column:
        columns["second"] = [sentence.second for sentence in sentences]
    columns |= _target_columns(sentences, info)
    for field in _OPTIONAL_FIELDS:
        values = [getattr(sentence, field) for sentence in sentences]
        if any(values):
            columns[field] = values
    for name in _distinct_keys(sentence.columns for sentence in sentences):
        unused_name = f"word_{name}" if name in columns else name
        columns[unused_name] = _word_column(sentences, name, info)
    if "columns" in info.formats and _has_bio_tags(sentences):
        columns["spans"] = [bio_spans(sentence.column(TAGS)) for sentence in sentences]

    frame = pd.DataFrame(columns)
    frame.attrs["notes"] = [str(note) for note in info.notes]
    return frame


def _distinct_keys(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    """List the keys of some mappings, in the order in which they first occur."""
    return list(dict.fromkeys(chain.from_iterable(mappings)))


def _words(sentence: Sentence) -> list[str]:
    """Return a sentence's words. Those of a conversation remember its earlier messages."""
    if is_conversation(sentence.text):
        return MessageWords(sentence.words, sentence.text)
    return sentence.words


def _label_columns(sentences: list[Sentence], info: CorpusInfo) -> _Columns:
    """Make a column of each label, with floats for regression. An only label is called `label`.

    In SentEval's files each sentence belongs to one task, so they get `task` and `label` instead.
    A joint label is a list of floats, or None if the row was skipped.
    """
    if "senteval" in info.formats:
        return {
            "task": [next(iter(sentence.labels), None) for sentence in sentences],
            "label": [next(iter(sentence.labels.values()), None) for sentence in sentences],
        }
    columns: _Columns = {}
    for name in _distinct_keys(sentence.labels for sentence in sentences):
        values = pd.Series([sentence.labels.get(name) for sentence in sentences])
        if name in info.joint_labels:
            labels = [sentence.labels.get(name) for sentence in sentences]
            values = pd.Series([split_numbers(label) if label else None for label in labels])
        elif is_regression(name, values.dropna(), info.regression, info.classification):
            values = values.astype(float)
        column = "label" if info.labels == [name] else name
        columns[column] = values
    return columns


def _target_columns(sentences: list[Sentence], info: CorpusInfo) -> _Columns:
    """Make two columns of each target: its text, and its range of characters."""
    columns: _Columns = {}
    for index, name in enumerate(_TARGET_COLUMNS[: len(info.target_columns)]):
        texts = []
        spans = []
        for sentence in sentences:
            span = sentence.targets[index]
            start, end = span
            texts.append(sentence.whole_text[start:end])
            spans.append(span)
        columns[name] = texts
        columns[f"{name}_span"] = spans
    return columns


def _word_column(sentences: list[Sentence], name: str, info: CorpusInfo) -> list[object]:
    """Collect each sentence's values of a column. Numbers to regress are floats, and gaps NaN."""
    cells = [sentence.columns.get(name) for sentence in sentences]
    if name in TREEBANK_COLUMNS:
        return list(cells)
    values = filter(None, chain.from_iterable(cell for cell in cells if cell))
    try:
        is_numeric = is_regression(name, values, info.regression, info.classification)
    except InputError as error:
        # The column may never be probed, so it should not keep the sentences from being read.
        warnings.warn(f"{error} Until then its values are text.", stacklevel=4)
        return list(cells)
    if not is_numeric:
        return list(cells)

    numbers: list[object] = []
    for cell in cells:
        if cell:
            numbers.append([float(value or math.nan) for value in cell])
        else:
            numbers.append(cell)
    return numbers


def _has_bio_tags(sentences: list[Sentence]) -> bool:
    """Tell whether the column of tags marks spans. It may also be O throughout."""
    tags: set[str] = set()
    for sentence in sentences:
        tags.update(filter(None, sentence.column(TAGS)))
    return tags == {"O"} or is_bio(tags)


def _label_conflicts(sentences: list[Sentence], info: CorpusInfo) -> Iterator[str]:
    """Yield the warnings that the tasks stage would give about one text with several classes."""
    is_senteval = "senteval" in info.formats
    for name in info.labels:
        if name in info.joint_labels:
            continue
        labelled_inputs = []
        for sentence in sentences:
            if name in sentence.labels:
                model_input = (sentence.whole_text, *sentence.targets)
                labelled_inputs.append((model_input, sentence.labels[name]))
        labels = (label for _, label in labelled_inputs)
        if is_senteval or not is_regression(name, labels, info.regression, info.classification):
            for caution in conflicts(labelled_inputs):
                yield f"{name}: {caution.message}"
