"""Which weights a call runs, so that a probe or an eraser can refuse another model's vectors."""

from dataclasses import replace
from pathlib import Path

from pipeline.models.card import ModelCard
from pipeline.models.inspecting import checkpoint_digest
from pipeline.models.loading import Checkpoint
from pipeline.models.sources import model_files
from pipeline.store.fingerprint import file_state

# A large model takes minutes, so it is hashed again only when the state of its files changes.
_DIGESTS: dict[tuple[object, ...], str] = {}


def identified(card: ModelCard, checkpoint: Checkpoint) -> ModelCard:
    hub_id, commit = checkpoint.hub_source
    card = replace(card, hub_id=hub_id, revision=commit)
    if hub_id and not checkpoint.adapter:
        return card
    folders = [] if checkpoint.revision else [Path(checkpoint.location)]
    if checkpoint.adapter:
        folders.append(checkpoint.adapter.folder)
    files = [file for folder in folders for file in model_files(folder.resolve())]
    state = (checkpoint.revision, *map(file_state, files))
    if state not in _DIGESTS:
        _DIGESTS[state] = checkpoint_digest(checkpoint)
    return replace(card, weights_sha256=_DIGESTS[state])
