"""One shard of a dump, wherever it runs."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from pipeline.models.stored import MODEL
from pipeline.models.token_table import read_tokens
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.shards import verified
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import array_name
from pipeline.vectors.writing import narrowed

if TYPE_CHECKING:
    from pipeline.vectors.extraction import Extractor

_VECTORS, _KEPT = "vectors.safetensors", "kept.npy"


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
    tokens: Path
    sentences: range
    frame: Frame
    poolings: list[str]
    settings: EmbedSettings
    runtime: RuntimeSettings

    def __call__(self, shard: Path) -> None:
        extract = _extractor(
            self.model, self.model_digest, self.settings.precision, self.runtime.model_dump_json()
        )
        tokens = read_tokens(self.tokens, self.sentences.start, self.sentences.stop)
        arrays = {
            array_name(pooling, layer): narrowed(vectors, self.settings.dtype)
            for pooling, layers in extract(tokens, self.frame, self.poolings).items()
            for layer, vectors in enumerate(layers)
        }
        save_file(arrays, shard / _VECTORS)
        units = (
            unit
            for ids, words, _ in tokens
            for unit in ([(0, len(ids))] if words is None else words)
        )
        np.save(shard / _KEPT, np.array([start < end for start, end in units], bool))


def shard_arrays(shard: Path) -> dict[str, NDArray]:
    return dict(sorted(load_file(verified(shard) / _VECTORS).items()))


def kept_rows(shard: Path) -> NDArray[np.bool_]:
    kept: NDArray[np.bool_] = np.load(shard / _KEPT)
    return kept
