"""One shard of a dump, wherever it runs."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.models.extraction import Extractor
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.settings import EmbedSettings
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.embeddings import array_name, narrowed
from pipeline.store.model import read_card
from pipeline.store.tokens import read_tokens


@lru_cache(maxsize=1)
def _extractor(folder: Path, digest: str, precision: str, runtime: str) -> Extractor:
    """A process loads a model once. `digest` tells apart two models that shared a folder."""
    card, settings = read_card(folder), RuntimeSettings.model_validate_json(runtime)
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

    def __call__(self) -> dict[str, NDArray]:
        extract = _extractor(
            self.model, self.model_digest, self.settings.precision, self.runtime.model_dump_json()
        )
        tokens = read_tokens(self.tokens, self.sentences.start, self.sentences.stop)
        arrays = {
            array_name(pooling, layer): narrowed(vectors, self.settings.dtype)
            for pooling, layers in extract(tokens, self.frame, self.poolings).items()
            for layer, vectors in enumerate(layers)
        }
        units = (
            unit for ids, words in tokens for unit in ([(0, len(ids))] if words is None else words)
        )
        return arrays | {"kept": np.array([start < end for start, end in units], bool)}
