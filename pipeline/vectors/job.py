"""The job that embeds one shard of a dump, here or on a cluster's worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.models.stored import MODEL
from pipeline.models.token_table import tokens_from_table
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.draft import Draft
from pipeline.vectors.receipts import Receipt, ShardWriter
from pipeline.vectors.stored import View, array_name

if TYPE_CHECKING:
    from pipeline.vectors.extraction import Extractor


@dataclass(frozen=True)
class EmbedJob:
    """All that a worker needs to embed one shard.

    Attributes:
        load: Gives the model. For a cluster it must be picklable.
        sites: The layers to store, by site.
        tokens: The shard's part of the table of tokens.
        reuse_key: The key under which this run offers its dump for reuse. A run may resume under
            another runtime, and must not offer the shards from before as its own.
    """

    load: Callable[[], "Extractor"]
    frame: Frame
    poolings: list[str]
    sites: dict[str, list[int]]
    dtype: str
    tokens: pa.Table
    reuse_key: str

    def __call__(self, folder: Path) -> None:
        """Writes the shard's vectors and their receipt into a folder of its own, as workers do."""
        row_count = int(self.tokens["rows"].to_numpy().sum())
        self.write_into(Draft(folder, row_count), np.arange(row_count)).save(folder)

    def write_into(self, draft: Draft, rows: NDArray) -> Receipt:
        """Embeds the shard straight into these rows of a draft."""
        writer = ShardWriter(draft, rows, self.dtype)

        def write(view: View, layer_index: int, block: NDArray, vectors: NDArray) -> None:
            writer.write(array_name(view, self.sites[view.site][layer_index]), block, vectors)

        sentences = tokens_from_table(self.tokens)
        extractor = self.load()
        tf32 = extractor.stream(sentences, self.frame, self.poolings, self.sites, self.dtype, write)
        return writer.finish(self.reuse_key, tf32)


@lru_cache(maxsize=1)
def load_extractor(
    folder: Path, digest: str, precision: str, tf32: bool, runtime_json: str
) -> "Extractor":
    """Loads a model once a process. `digest` tells apart two models that had the same folder."""
    # Imported here, so that a stage that only hands out jobs, or has none, needs no transformers.
    from pipeline.models.language_model import LanguageModel
    from pipeline.models.loading import Checkpoint
    from pipeline.vectors.extraction import Extractor

    card = MODEL.read(folder)
    runtime = RuntimeSettings.model_validate_json(runtime_json)
    model = LanguageModel.load(
        Checkpoint.from_card(card, folder), runtime, card, precision=precision
    )
    return Extractor(model, tf32)
