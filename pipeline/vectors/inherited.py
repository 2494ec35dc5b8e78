"""The vectors that a dump from before an upgrade already has."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.models.inherited import is_same_model, was_corrected
from pipeline.models.token_table import TOKENS, read_token_table, tokens_in
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.store.cache import content_key
from pipeline.store.inherited import InheritedDump, inherited_dumps
from pipeline.vectors.dump import Dump
from pipeline.vectors.earlier import EarlierShard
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
    sentences: NDArray
    """The numbers of the sentences that need no embedding, rising."""
    shard: Shard
    """Those sentences, as one shard of the new dump."""
    source: EarlierShard


def inherited_vectors(wanted: WantedDump, table: pa.Table) -> InheritedVectors | None:
    """From the inherited dump that has the most of these sentences.

    A sentence is found by its tokens, so one that is now read or prompted otherwise is not.

    Args:
        wanted: The dump to be made.
        table: Its table of tokens.
    """
    candidates = [former for former in inherited_dumps() if _can_serve(former, wanted)]
    if not candidates or not len(table):
        return None
    keys = [content_key(tokens) for tokens in _sentences(table)]
    matches = [(former, _former_numbers(former, keys)) for former in candidates]
    former, numbers = max(matches, key=lambda match: (match[1] >= 0).sum())
    sentences = np.flatnonzero(numbers >= 0)
    if not len(sentences):
        return None

    dump = Dump(former.dump)
    former_table = read_token_table(former.tokens)
    longest = max(_length(tokens, wanted.frame) for tokens in _sentences(former_table))
    if was_corrected(wanted.model, wanted.settings.sites, longest, dump.manifest.sites is None):
        return None
    former_counts = np.array([len(tokens.units) for tokens in _sentences(former_table)])
    former_rows = rows_of(numbers[sentences], former_counts)
    rows = rows_of(sentences, table["rows"].to_numpy())
    shard = Shard(INHERITED_KEY, table.slice(0, 0), rows, dump.kept()[former_rows])
    files = {name: former.dump / f"{name}.npy" for name in wanted.arrays}
    source = EarlierShard(files, former_rows, dump.manifest.arrays)
    return InheritedVectors(sentences, shard, source)


def _can_serve(former: InheritedDump, wanted: WantedDump) -> bool:
    manifest = DUMP.read(former.dump)
    # An array that overflows float16 is widened, so the narrowest type is the one asked for.
    dtype = min(manifest.arrays.values(), default=None)
    stored = (manifest.unit, manifest.precision, dtype)
    if stored != (wanted.unit, wanted.settings.precision, wanted.settings.dtype):
        return False
    tokenized = TOKENS.read(former.tokens)
    frame = tokenized.frame
    if not tokenized.counts.windowed and wanted.frame.room >= frame.room:
        # The room matters only to a text that is read in windows.
        frame = replace(frame, room=wanted.frame.room)
    has_arrays = set(wanted.arrays) <= set(manifest.arrays)
    return has_arrays and frame == wanted.frame and is_same_model(former.model, wanted.model)


def _former_numbers(former: InheritedDump, keys: list[str]) -> NDArray:
    """For each key, the number of a sentence with those tokens in the former dump, or -1."""
    former_keys = [content_key(tokens) for tokens in _sentences(read_token_table(former.tokens))]
    if former_keys == keys:
        # Texts with the same tokens may differ in a last bit, and here each keeps its own.
        return np.arange(len(keys))
    number_of = {key: number for number, key in enumerate(former_keys)}
    return np.array([number_of.get(key, -1) for key in keys])


def _sentences(table: pa.Table) -> Iterator[Tokens]:
    for start in range(0, len(table), _SENTENCES_AT_ONCE):
        yield from tokens_in(table.slice(start, _SENTENCES_AT_ONCE))


def _length(tokens: Tokens, frame: Frame) -> int:
    framed = frame.of_text(tokens.around)
    return len(framed.prefix) + len(tokens.ids) + len(framed.joint or ()) + len(framed.suffix)
