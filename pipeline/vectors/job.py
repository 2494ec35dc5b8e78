"""The job that embeds one shard of a dump, here or on a cluster's worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from pipeline.models.stored import MODEL
from pipeline.models.token_table import tokens_from_table
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.shard_files import ComputedShard

if TYPE_CHECKING:
    from pipeline.vectors.extraction import Extractor


@dataclass(frozen=True)
class EmbedJob:
    """All that a worker needs to embed one shard.

    Attributes:
        model: The stored model's folder, as an absolute path.
        sites: The layers to store, by site.
        tokens: The shard's part of the table of tokens.
        reuse_key: The key under which this run offers its dump for reuse. A run may resume under
            another runtime, and must not offer the shards from before as its own.
    """

    model: Path
    model_digest: str
    frame: Frame
    poolings: list[str]
    sites: dict[str, list[int]]
    settings: EmbedSettings
    runtime: RuntimeSettings
    tokens: pa.Table
    reuse_key: str

    def __call__(self, folder: Path) -> None:
        """Writes the shard's vectors into the folder."""
        extract = _load_extractor(
            self.model, self.model_digest, self.settings.precision, self.runtime.model_dump_json()
        )
        stacks = extract(tokens_from_table(self.tokens), self.frame, self.poolings, self.sites)
        ComputedShard(folder).write(stacks, self.sites, self.settings.dtype, self.reuse_key)


@lru_cache(maxsize=1)
def _load_extractor(folder: Path, digest: str, precision: str, runtime_json: str) -> "Extractor":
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
    return Extractor(model)
