"""One shard of a dump, wherever it runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from pipeline.models.stored import MODEL
from pipeline.models.token_table import tokens_in
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.shards import verified
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import View, array_name
from pipeline.vectors.writing import narrowed

if TYPE_CHECKING:
    from pipeline.vectors.extraction import Extractor

_VECTORS, _MAKER = "vectors.safetensors", "maker.txt"


@lru_cache(maxsize=1)
def _extractor(folder: Path, digest: str, precision: str, runtime: str) -> "Extractor":
    """A process loads a model once. `digest` tells apart two models that shared a folder."""
    # Here, so that a stage that only hands out jobs, or has them all, needs no transformers.
    from pipeline.models.language_model import LanguageModel
    from pipeline.models.loading import Checkpoint
    from pipeline.vectors.extraction import Extractor

    card, settings = MODEL.read(folder), RuntimeSettings.model_validate_json(runtime)
    return Extractor(
        LanguageModel.load(Checkpoint.of(card, folder), settings, card, precision=precision)
    )


@dataclass(frozen=True)
class EmbedJob:
    model: Path
    model_digest: str
    frame: Frame
    poolings: list[str]
    sites: dict[str, list[int]]
    settings: EmbedSettings
    runtime: RuntimeSettings
    tokens: pa.Table
    maker: str
    """Stands for the runtime. A run may resume under another, but must not keep the mixture."""

    def __call__(self, shard: Path) -> None:
        extract = _extractor(
            self.model, self.model_digest, self.settings.precision, self.runtime.model_dump_json()
        )
        stacks = extract(tokens_in(self.tokens), self.frame, self.poolings, self.sites)
        write_vectors(shard, stacks, self.sites, self.settings.dtype)
        (shard / _MAKER).write_text(self.maker, encoding="utf-8")


def write_vectors(
    shard: Path, stacks: Mapping[View, NDArray], sites: Mapping[str, list[int]], dtype: str
) -> None:
    arrays = {
        array_name(view, layer): narrowed(vectors, dtype)
        for view, stack in stacks.items()
        for layer, vectors in zip(sites[view.site], stack, strict=True)
    }
    save_file(arrays, shard / _VECTORS)


class ComputedShard:
    def __init__(self, folder: Path) -> None:
        self.file = verified(folder) / _VECTORS
        self.maker = (folder / _MAKER).read_text(encoding="utf-8")

    def array(self, name: str, part: slice) -> NDArray:
        with safe_open(self.file, "numpy") as arrays:
            vectors: NDArray = arrays.get_slice(name)[part]
        return vectors
