"""Working out which text, target or word each row of given vectors stands for.

The file named by `rows` is read as a corpus. The array must then have a row for each of its texts,
or a row for each of its words.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.errors import InputError, warn
from pipeline.models.given import as_stack, open_array, row_keys


def given_keys(vectors: Path, rows: Path, corpora: Mapping[str, Any]) -> list[str]:
    """Returns the key of each row of given vectors.

    Args:
        vectors: The .npy file.
        rows: The file of texts that the vectors were computed from.
        corpora: The study's `corpora`. If `rows` is the source of one, it is read as that one is.
    """
    array = open_array(vectors)
    options = _reading_options(rows, corpora)
    stream, info = read_source(rows, options)
    sentences = list(stream)
    # A corpus's guesses are reported when the corpus itself is read.
    if not isinstance(options, CorpusSettings):
        for guess in notes_to_warn_of(info):
            warn(guess)

    word_count = sum(len(sentence.words) for sentence in sentences)
    if as_stack(array, len(sentences)) is not None:
        if len(info.target_columns) > 1:
            raise InputError("one vector cannot stand for two targets. Give one for each word.")
        spans = [sentence.targets or [(0, len(sentence.whole_text))] for sentence in sentences]
    elif as_stack(array, word_count) is not None:
        spans = [sentence.spans for sentence in sentences]
    else:
        raise InputError(
            f"{vectors} has the shape {array.shape}, and {rows} has {len(sentences):,} rows of "
            f"text with {word_count:,} words. There must be a vector for each row, or for each "
            "word."
        )

    keys: list[str] = []
    for sentence, sentence_spans in zip(sentences, spans, strict=True):
        keys.extend(row_keys(sentence.whole_text, sentence_spans))
    return keys


def _reading_options(rows: Path, corpora: Mapping[str, Any]) -> ReadOptions:
    """Returns the options of the last corpus with this source, or else ones that read no labels."""
    options = ReadOptions(label_columns=())
    for entry in corpora.values():
        if rows.samefile(entry["source"]):
            options = CorpusSettings.parse(entry)
    return options
