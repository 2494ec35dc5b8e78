"""Which weights a call runs, so that a probe or an eraser can refuse another model's vectors."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pipeline.models.card import ModelCard
from pipeline.models.inspecting import lightly_loaded, weights_digest
from pipeline.models.loading import Checkpoint
from pipeline.models.sources import model_files


def identified(card: ModelCard, checkpoint: Checkpoint) -> ModelCard:
    if checkpoint.revision:
        return replace(card, hub_id=checkpoint.location, revision=checkpoint.revision)
    files = model_files(Path(checkpoint.location).resolve())
    state = tuple((file, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
    digest = _digest(checkpoint.location, checkpoint.trust_remote_code, state)
    return replace(card, weights_sha256=digest)


@lru_cache(maxsize=8)
def _digest(folder: str, trust_remote_code: bool, state: object) -> str:
    """A large model takes minutes, so it is hashed again only when its files' `state` changes."""
    return weights_digest(lightly_loaded(Checkpoint(folder, None, trust_remote_code)))
