"""Which text, target or word each row of given vectors stands for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.errors import InputError, warn
from pipeline.models.given import as_stack, open_array, row_keys


def given_keys(vectors: Path, rows: Path, corpora: Mapping[str, Any]) -> list[str]:
    """A corpus's own file is read with that corpus's options."""
    array, options = open_array(vectors), ReadOptions(label_columns=())
    for entry in corpora.values():
        if rows.samefile(entry["source"]):
            options = CorpusSettings.parse(entry)
    stream, info = read_source(rows, options)
    sentences = list(stream)
    for guess in guesses(info) if not isinstance(options, CorpusSettings) else ():
        warn(guess)
    words = sum(len(sentence.words) for sentence in sentences)
    if as_stack(array, len(sentences)) is not None:
        if len(info.target_columns) > 1:
            raise InputError("one vector cannot stand for two targets. Give one for each word.")
        spans = [s.targets or [(0, len(s.whole_text))] for s in sentences]
    elif as_stack(array, words) is not None:
        spans = [sentence.spans for sentence in sentences]
    else:
        raise InputError(
            f"{vectors} has the shape {array.shape}, and {rows} has {len(sentences):,} rows of "
            f"text with {words:,} words. There must be a vector for each row, or for each word."
        )
    pairs = zip(sentences, spans, strict=True)
    return [key for sentence, own in pairs for key in row_keys(sentence.whole_text, own)]
