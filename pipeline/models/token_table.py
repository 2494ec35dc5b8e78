"""The stored output of `tokenize`: token ids and word alignments.

The Parquet table has a row for each sentence, in the order of the texts. The manifest holds the
prompt and the frame, which is the special and template tokens around each sentence. It also counts
what tokenizing lost.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.models.tokenizing import Frame, Tokens
from pipeline.store.folder import fresh, of_unit
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record
from pipeline.store.migrations import migrate_token_table

_TABLE_FILE = "tokens.parquet"
# Warn if a larger share of the tokens is unknown.
_TOLERATED_UNKNOWN_SHARE = 0.01


@dataclass
class Counts:
    """What happened to a corpus as it was tokenized.

    Attributes:
        sentences: All of them, including those that were dropped.
        tokens: The sentences' tokens, without their frames.
        dropped: The sentences that were too long or had no tokens.
        windowed: The sentences that are read in several windows.
        swallowed_words: The words that got no subword.
        unknown: The tokens that are the tokenizer's unknown token.
        remarks: Warnings about the prompts, such as special markers inside a text.
    """

    sentences: int = 0
    tokens: int = 0
    dropped: int = 0
    windowed: int = 0
    swallowed_words: int = 0
    unknown: int = 0
    remarks: list[str] = field(default_factory=list)

    def add(self, tokens: Tokens, frame: Frame, unknown_id: int | None) -> None:
        """Counts one sentence."""
        self.sentences += 1
        ids = tokens.ids
        if not ids:
            self.dropped += 1
            return
        self.tokens += len(ids) - sum(end - start for start, end in tokens.gaps or ())
        max_tokens = frame.for_text(tokens.around).room
        if len(ids) > max_tokens:
            self.windowed += 1
        if unknown_id is not None:
            self.unknown += ids.count(unknown_id)
        for start, end in tokens.words or ():
            if start == end:
                self.swallowed_words += 1

    def unknown_token_warnings(self) -> list[str]:
        """Returns a warning if many tokens are unknown, and otherwise an empty list."""
        if self.unknown <= _TOLERATED_UNKNOWN_SHARE * self.tokens:
            return []
        return [
            f"{self.unknown / self.tokens:.0%} of the tokens are unknown to the model, which gives "
            "them all one embedding. Does it cover this script?"
        ]

    def window_warnings(self) -> list[str]:
        """Returns a warning if any sentence is read in windows, and otherwise an empty list."""
        if not self.windowed:
            return []
        return [f"{self.windowed:,} sentences were too long, and were read in windows."]

    def warnings(self) -> list[str]:
        """Returns all that a reader of the results must know about the tokenizing."""
        warnings = []
        if self.dropped:
            warnings.append(
                f"{self.dropped:,} sentences were dropped, being too long or without tokens."
            )
        if self.swallowed_words:
            warnings.append(f"{self.swallowed_words:,} words have no subword, and are left out.")
        return warnings + self.window_warnings() + self.unknown_token_warnings() + self.remarks


class TokensManifest(Record):
    """The frame and the counts of a token table, and the prompt's settings as they took effect."""

    frame: Frame
    counts: Counts
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    turns: str | None = None


TOKENS = Format("tokens", 1, TokensManifest)
# `Tokens` explains the first five fields. `rows` is the sentence's number of vectors.
_SCHEMA = pa.schema(
    {
        "ids": pa.list_(pa.int32()),
        "words": pa.list_(pa.list_(pa.int32())),
        "second": pa.int32(),
        "around": pa.list_(pa.list_(pa.int32())),
        "gaps": pa.list_(pa.list_(pa.int32())),
        "rows": pa.int32(),
    }
)


def tokens_folder(model: str, corpus: str, unit: str) -> Path:
    """Returns the folder of a corpus's tokens for one model, within the study."""
    return DERIVED / "tokens" / corpus / of_unit(model, unit)


def write_tokens(
    folder: Path, batches: Iterable[list[Tokens]], frame: Frame, unknown_id: int | None = None
) -> Counts:
    """Writes the table, a batch at a time, and returns the counts for the caller's manifest."""
    counts = Counts()
    with pq.ParquetWriter(fresh(folder / _TABLE_FILE), _SCHEMA, compression="zstd") as writer:
        for batch in batches:
            for tokens in batch:
                counts.add(tokens, frame, unknown_id)
            columns = {
                "ids": [tokens.ids for tokens in batch],
                "words": [tokens.words for tokens in batch],
                "second": [tokens.second for tokens in batch],
                "around": [tokens.around for tokens in batch],
                "gaps": [tokens.gaps for tokens in batch],
                "rows": [1 if tokens.words is None else len(tokens.words) for tokens in batch],
            }
            writer.write_table(pa.table(columns, schema=_SCHEMA))
    return counts


def read_token_table(folder: Path) -> pa.Table:
    """Reads the whole table into memory, which takes about four bytes a token."""
    table = pq.read_table(folder / _TABLE_FILE)
    return migrate_token_table(table).combine_chunks()


def tokens_from_table(table: pa.Table) -> list[Tokens]:
    """Converts the rows of a token table, or of a slice of one, to Python objects."""
    columns = [_as_python(table[name].combine_chunks()) for name in Tokens._fields]
    return [Tokens(*row) for row in zip(*columns, strict=True)]


def _as_python(array: pa.Array) -> list[Any]:
    """Does as `to_pylist`, but converts all the numbers of nested lists in one call."""
    if array.null_count == len(array):
        return [None] * len(array)
    if array.null_count:
        return list(array.to_pylist())
    if not pa.types.is_list(array.type):
        return list(array.to_numpy().tolist())
    items = _as_python(array.flatten())
    offsets = array.offsets.to_numpy()
    return [items[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]
