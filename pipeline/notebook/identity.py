"""Which weights a call runs, so that a probe or an eraser can refuse another model's vectors."""

from dataclasses import replace
from pathlib import Path

from pipeline.models.card import ModelCard
from pipeline.models.inspecting import checkpoint_digest
from pipeline.models.loading import Checkpoint
from pipeline.models.sources import model_files
from pipeline.store.fingerprint import file_state

# Hashing a large model takes minutes, so it is done again only when the state of its files changes.
_DIGEST_CACHE: dict[tuple[object, ...], str] = {}


def identify_weights(card: ModelCard, checkpoint: Checkpoint) -> ModelCard:
    """Returns the card with what identifies the weights: a hub id and commit, or their hash."""
    hub_id, commit = checkpoint.hub_source
    card = replace(card, hub_id=hub_id, revision=commit)
    if hub_id and not checkpoint.adapter:
        return card
    state = _checkpoint_state(checkpoint)
    if state not in _DIGEST_CACHE:
        _DIGEST_CACHE[state] = checkpoint_digest(checkpoint)
    return replace(card, weights_sha256=_DIGEST_CACHE[state])


def _checkpoint_state(checkpoint: Checkpoint) -> tuple[object, ...]:
    """Returns a key that changes with the commit, or with any file of the model or its adapter."""
    files = []
    if not checkpoint.revision:
        files.extend(model_files(Path(checkpoint.location).resolve()))
    if checkpoint.adapter:
        files.extend(model_files(checkpoint.adapter.folder.resolve()))
    file_states = [file_state(file) for file in files]
    return (checkpoint.revision, *file_states)
