"""Reads a file of prompts, which a model is to answer."""

from pathlib import Path
from typing import Any, NamedTuple

from pipeline.corpora.cells import ErrorCell
from pipeline.corpora.column_names import PROMPT_COLUMN
from pipeline.corpora.settings import PromptOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.unused_columns import is_unused_note


class Prompt(NamedTuple):
    """A row of the file."""

    text: str
    """A plain text, or a conversation."""
    cells: dict[str, Any]
    """By the name of a column. Each is a string, a list of strings, or an object from JSON."""
    labels: dict[str, str]
    document: str | None
    split: str | None
    is_of_pair: bool = False
    """Whether it is a sentence of a minimal pair. The good one comes first."""


def read_prompts(path: Path, options: PromptOptions) -> tuple[list[Prompt], CorpusInfo]:
    """Returns the prompts in the order of the file, and how it was read."""
    sentences, info = read_source(path, options)
    prompts = []
    for sentence in sentences:
        cells = {}
        for name, cell in (sentence.cells or {}).items():
            if name != PROMPT_COLUMN:
                cells[name] = "" if isinstance(cell, ErrorCell) else cell
        fields = (sentence.labels, sentence.document, sentence.split, sentence.pair is not None)
        prompts.append(Prompt(sentence.text, cells, *fields))
    # A grader may read any column.
    info.notes[:] = [note for note in info.notes if not is_unused_note(note)]
    return prompts, info
