"""The dump of unpooled vectors, which lies in a folder within that of the pooled ones.

Each pooled token is treated as a word of its own. So shards, resuming, clusters and reuse work as
they do for any dump. The pass stops at the deepest layer that is dumped.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.corpora.stored import read_generated
from pipeline.errors import InputError
from pipeline.models.prompts import Prompter
from pipeline.models.settings import PROMPT_KEYS, PromptSettings, TokenizeSettings
from pipeline.models.stored import read_chat, read_tokenizer
from pipeline.models.token_table import read_token_table, tokens_from_table
from pipeline.tasks.stored import text_batches
from pipeline.vectors.dumping import DumpPlan, DumpPoolings
from pipeline.vectors.stored import INDEX, TOKEN_FOLDER, TOKEN_POOLING, TOKEN_UNIT
from pipeline.vectors.writing import write_parts

TOKEN_POOLINGS = DumpPoolings([TOKEN_POOLING], TOKEN_POOLING)
_SENTENCES_AT_ONCE = 4096
_INDEX_SCHEMA = pa.schema(
    {"tokens": pa.int64(), "pieces": pa.list_(pa.string()), "messages": pa.list_(pa.int32())}
)


class TokenDumpPlan(DumpPlan):
    """Plans the token dump. It takes `TOKEN_POOLINGS`, and `EmbedSettings.for_tokens`."""

    subfolder = TOKEN_FOLDER
    space_advice = "name fewer `embed.token_layers`, or lower `tasks.max_examples`"

    def _unit(self) -> str:
        if self.texts_manifest.targeted:
            raise InputError("Token probes read whole texts, and this corpus has `target_column`.")
        return TOKEN_UNIT

    def _read_table(self, tokens: Path) -> pa.Table:
        """Reads the table of tokens, and gives each token that `mean` pools a row."""
        table = read_token_table(tokens)
        frame = self.tokens_manifest.frame
        indices = []
        for start in range(0, len(table), _SENTENCES_AT_ONCE):
            for sentence in tokens_from_table(table.slice(start, _SENTENCES_AT_ONCE)):
                ranges = sentence.pooled_ranges(frame) if sentence.ids else [(0, 0)]
                indices.append(np.concatenate([np.arange(*part, dtype="i4") for part in ranges]))
        self._token_counts = np.array([len(sentence) for sentence in indices], np.int32)

        firsts = np.concatenate([np.zeros(0, np.int32), *indices])
        bounds = np.column_stack([firsts, firsts + 1]).ravel()
        spans = pa.ListArray.from_arrays(np.arange(0, len(bounds) + 1, 2), bounds)
        offsets = np.cumulative_sum(self._token_counts, include_initial=True)
        columns = {"words": pa.ListArray.from_arrays(offsets, spans), "rows": self._token_counts}
        for name, column in columns.items():
            table = table.set_column(table.column_names.index(name), name, pa.array(column))
        return table

    def _write_index(self, folder: Path, has_tokens: NDArray) -> None:
        """Writes a row for each text: how many tokens it has, and what to show of each."""
        write_parts(folder / INDEX, self._index_parts(), compression="zstd")

    def _index_parts(self) -> Iterator[pa.Table]:
        """Tokenizes the texts again, since the table of tokens holds no characters."""
        manifest = self.tokens_manifest
        prompter = Prompter(
            read_tokenizer(self.model),
            self.card,
            read_chat(self.model),
            TokenizeSettings(),
            PromptSettings(**manifest.model_dump(include=set(PROMPT_KEYS))),
            paired=self.texts_manifest.paired,
            conversations=self.texts_manifest.conversations,
            generated=read_generated(self.texts),
        )
        yield _INDEX_SCHEMA.empty_table()
        first = 0
        for batch in text_batches(self.texts):
            counts = self._token_counts[first : first + len(batch.texts)]
            first += len(batch.texts)
            places = list(prompter.token_places(batch.texts))
            columns = {
                "tokens": counts,
                "pieces": [text_places.pieces for text_places in places],
                "messages": [text_places.messages for text_places in places],
            }
            yield pa.table(columns, schema=_INDEX_SCHEMA)
