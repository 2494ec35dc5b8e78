"""Whether a model still gives the states that an earlier release computed with it.

After an upgrade, a study may reuse its former vectors and tuned models. It does so only if the
network is the same, and no correction since then can have changed its states.
"""

import json
from collections.abc import Collection
from pathlib import Path

from pipeline.models.config_facts import text_config
from pipeline.models.sources import CONFIG
from pipeline.models.stored import MODEL, WEIGHT_SUFFIXES, file_digests
from pipeline.store.migrations import had_wrong_states

_IDENTIFYING_FIELDS = ("architecture", "layers", "width", "hub_id", "revision", "adapter")
_WEIGHTS_AND_CODE = (*WEIGHT_SUFFIXES, ".py")


def is_same_model(former: Path, current: Path) -> bool:
    """Tells whether two model folders hold the same network. Their tokenizers may differ."""
    former_card = MODEL.read(former)
    current_card = MODEL.read(current)
    for field in _IDENTIFYING_FIELDS:
        if getattr(former_card, field) != getattr(current_card, field):
            return False
    has_same_config = _read_config(former) == _read_config(current)
    return has_same_config and _network_digests(former) == _network_digests(current)


def was_corrected(model: Path, sites: Collection[str], longest: int, first_release: bool) -> bool:
    """Tells whether a correction in CHANGELOG.md may change the states of this model.

    Args:
        model: Its folder in the study.
        sites: The sites whose states are taken.
        longest: The number of tokens in the longest text, with its special ones.
        first_release: Whether 0.1.0 computed the states.
    """
    card = MODEL.read(model)
    if had_wrong_states(card.architecture, sites, first_release):
        return True
    # Imported here, so that a study with nothing inherited plans a dump without transformers.
    from pipeline.models.batch_effects import length_threshold, shares_experts
    from pipeline.models.loading import Checkpoint

    config = Checkpoint.from_card(card, model).config()
    parts = (config, text_config(config))
    is_quantised = any(getattr(part, "quantization_config", None) for part in parts)
    threshold = length_threshold(config)
    passes_threshold = threshold is not None and longest > threshold
    return is_quantised or passes_threshold or shares_experts(config)


def _network_digests(folder: Path) -> dict[str, str]:
    """Returns the hashes of a model's weights and its code, by their paths within its folder."""
    digests = file_digests(folder)
    return {path: digests[path] for path in digests if path.endswith(_WEIGHTS_AND_CODE)}


def _read_config(folder: Path) -> dict[str, object]:
    """Reads config.json, less the version of transformers that wrote it."""
    if not (folder / CONFIG).exists():
        # A hub model has none in its folder. Its commit stands for the config.
        return {}
    config: dict[str, object] = json.loads((folder / CONFIG).read_bytes())
    config.pop("transformers_version", None)
    return config
