"""Which weights a call runs, so that a probe or an eraser can refuse another model's vectors."""

from dataclasses import replace

from pipeline.models.card import ModelCard
from pipeline.models.inspecting import checkpoint_digest
from pipeline.models.loading import Checkpoint


def identify_weights(card: ModelCard, checkpoint: Checkpoint) -> ModelCard:
    """Returns the card with what identifies the weights: a hub id and commit, or their hash."""
    hub_id, commit = checkpoint.hub_source
    card = replace(card, hub_id=hub_id, revision=commit)
    if hub_id and not checkpoint.adapter:
        return card
    return replace(card, weights_sha256=checkpoint_digest(checkpoint))
