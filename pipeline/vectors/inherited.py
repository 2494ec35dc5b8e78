"""The vectors that a dump from before an upgrade already has.

A sentence is found by its tokens, so one that today's code reads or prompts otherwise is not
found. The former dump must also have the same model and settings, and no correction may have
changed its vectors since.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.models.inherited import is_same_model, was_corrected
from pipeline.models.token_table import TOKENS, read_token_table, tokens_from_table
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.store.cache import content_key
from pipeline.store.inherited import InheritedDump, inherited_dumps
from pipeline.vectors.dump import Dump
from pipeline.vectors.filling import DumpedShard
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.sharding import Shard, rows_of
from pipeline.vectors.stored import DUMP

INHERITED_KEY = "inherited"
_SENTENCES_AT_ONCE = 8192


@dataclass(frozen=True)
class WantedDump:
    """All that decides a sentence's vectors, beside its tokens."""

    model: Path
    unit: str
    frame: Frame
    arrays: Collection[str]
    settings: EmbedSettings


class InheritedVectors(NamedTuple):
    """The sentences that need no embedding.

    Attributes:
        sentences: Their numbers, rising.
        shard: Those sentences, as one shard of the new dump.
        source: Where their vectors lie in the former dump.
    """

    sentences: NDArray
    shard: Shard
    source: DumpedShard


def inherited_vectors(wanted: WantedDump, table: pa.Table) -> InheritedVectors | None:
    """Finds sentences in the one inherited dump that has the most of them.

    Args:
        wanted: The dump to be made.
        table: Its table of tokens.
    """
    candidates = [former for former in inherited_dumps() if _can_serve(former, wanted)]
    if not candidates or not len(table):
        return None
    keys = _sentence_keys(table)
    numbers_by_dump = {former: _former_numbers(former, keys) for former in candidates}
    former = max(candidates, key=lambda candidate: (numbers_by_dump[candidate] >= 0).sum())
    former_numbers = numbers_by_dump[former]
    sentences = np.flatnonzero(former_numbers >= 0)
    if not len(sentences):
        return None

    dump = Dump(former.dump)
    former_table = read_token_table(former.tokens)
    longest = max(_framed_length(tokens, wanted.frame) for tokens in _sentences(former_table))
    is_first_release = dump.manifest.sites is None
    if was_corrected(wanted.model, wanted.settings.sites, longest, is_first_release):
        return None

    former_row_counts = np.array([len(tokens.units) for tokens in _sentences(former_table)])
    former_rows = rows_of(former_numbers[sentences], former_row_counts)
    rows = rows_of(sentences, table["rows"].to_numpy())
    shard = Shard(INHERITED_KEY, table.slice(0, 0), rows, dump.has_vector()[former_rows])
    files = {name: former.dump / f"{name}.npy" for name in wanted.arrays}
    source = DumpedShard(files, former_rows, tf32=dump.manifest.tf32)
    return InheritedVectors(sentences, shard, source)


def _can_serve(former: InheritedDump, wanted: WantedDump) -> bool:
    """Checks that the former dump has the wanted arrays, from the same model and settings."""
    manifest = DUMP.read(former.dump)
    if manifest.unit != wanted.unit or manifest.precision != wanted.settings.precision:
        return False
    if manifest.tf32 and not wanted.settings.tf32:
        return False
    # An array that overflows float16 is widened, so the narrowest type is the one asked for.
    if min(manifest.arrays.values(), default=None) != wanted.settings.dtype:
        return False
    tokens_manifest = TOKENS.read(former.tokens)
    frame = tokens_manifest.frame
    if not tokens_manifest.counts.windowed and wanted.frame.room >= frame.room:
        # The room matters only to a text that is read in windows.
        frame = replace(frame, room=wanted.frame.room)
    has_arrays = set(wanted.arrays) <= set(manifest.arrays)
    return has_arrays and frame == wanted.frame and is_same_model(former.model, wanted.model)


def _former_numbers(former: InheritedDump, keys: list[str]) -> NDArray:
    """Returns, for each key, the number of a sentence with it in the former dump, or else -1."""
    former_keys = _sentence_keys(read_token_table(former.tokens))
    if former_keys == keys:
        # Texts with the same tokens may differ in a last bit, and here each keeps its own.
        return np.arange(len(keys))
    number_of = {key: number for number, key in enumerate(former_keys)}
    return np.array([number_of.get(key, -1) for key in keys])


def _sentence_keys(table: pa.Table) -> list[str]:
    return [content_key(tokens) for tokens in _sentences(table)]


def _sentences(table: pa.Table) -> Iterator[Tokens]:
    """Yields each sentence's tokens, with few of them in memory at a time."""
    for start in range(0, len(table), _SENTENCES_AT_ONCE):
        yield from tokens_from_table(table.slice(start, _SENTENCES_AT_ONCE))


def _framed_length(tokens: Tokens, frame: Frame) -> int:
    """Returns how many tokens the model reads for a text, with those around it."""
    framed = frame.for_text(tokens.around)
    return len(framed.prefix) + len(tokens.ids) + len(framed.joint or ()) + len(framed.suffix)
