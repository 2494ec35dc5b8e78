"""Token ids and word alignments, a row a sentence, in the order of the texts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.models.tokenizing import Frame, Tokens
from pipeline.store.folder import fresh, of_unit
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

_FEW_UNKNOWN = 0.01


@dataclass
class Counts:
    sentences: int = 0
    tokens: int = 0
    dropped: int = 0
    windowed: int = 0
    swallowed_words: int = 0
    unknown: int = 0
    remarks: list[str] = field(default_factory=list)

    def add(self, tokens: Tokens, frame: Frame, unknown_id: int | None) -> None:
        ids, words = tokens.ids, tokens.words
        self.sentences += 1
        self.tokens += len(ids)
        self.dropped += not ids
        self.windowed += bool(ids) and len(ids) > frame.of_text(tokens.around).room
        if unknown_id is not None:
            self.unknown += ids.count(unknown_id)
        if ids and words:
            self.swallowed_words += sum(start == end for start, end in words)

    def unknown_share(self) -> list[str]:
        if self.unknown <= _FEW_UNKNOWN * self.tokens:
            return []
        return [
            f"{self.unknown / self.tokens:.0%} of the tokens are unknown to the model, which gives "
            "them all one embedding. Does it cover this script?"
        ]

    def windowing(self) -> list[str]:
        if not self.windowed:
            return []
        return [f"{self.windowed:,} sentences were too long, and were read in windows."]

    def losses(self) -> list[str]:
        """What tokenizing did that a reader of the results must know."""
        sayings = (
            (self.dropped, "sentences were dropped, being too long or without tokens"),
            (self.swallowed_words, "words have no subword, and are left out"),
        )
        lost = [f"{count:,} {saying}." for count, saying in sayings if count]
        return lost + self.windowing() + self.unknown_share() + self.remarks


class TokensManifest(Record):
    frame: Frame
    counts: Counts
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None


TOKENS = Format("tokens", 1, TokensManifest)
_SCHEMA = pa.schema(
    {
        "ids": pa.list_(pa.int32()),
        "words": pa.list_(pa.list_(pa.int32())),
        "second": pa.int32(),
        "around": pa.list_(pa.list_(pa.int32())),
        "rows": pa.int32(),
    }
)


def tokens_folder(model: str, corpus: str, unit: str) -> Path:
    return DERIVED / "tokens" / corpus / of_unit(model, unit)


def write_tokens(
    folder: Path, batches: Iterable[list[Tokens]], frame: Frame, unknown_id: int | None = None
) -> Counts:
    """Without the manifest."""
    counts = Counts()
    with pq.ParquetWriter(fresh(folder / "tokens.parquet"), _SCHEMA, compression="zstd") as writer:
        for batch in batches:
            for tokens in batch:
                counts.add(tokens, frame, unknown_id)
            columns = dict(zip(Tokens._fields, zip(*batch, strict=True), strict=True))
            columns["rows"] = tuple(
                1 if words is None else len(words) for words in columns["words"]
            )
            writer.write_table(pa.table(columns, schema=_SCHEMA))
    return counts


def read_token_table(folder: Path) -> pa.Table:
    """All of it, at some four bytes a token. `rows` is each sentence's number of vectors."""
    return pq.read_table(folder / "tokens.parquet").combine_chunks()


def tokens_in(table: pa.Table) -> list[Tokens]:
    # Release 0.1.0 had no pairs or templates.
    columns = (table[name] for name in Tokens._fields if name in table.column_names)
    return list(map(Tokens, *(column.to_pylist() for column in columns)))
