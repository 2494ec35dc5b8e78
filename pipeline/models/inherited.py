"""Whether a model still gives the states that an earlier release computed with it."""

import filecmp
import json
from collections.abc import Collection
from pathlib import Path

from pipeline.models.sources import CONFIG
from pipeline.models.stored import MODEL
from pipeline.store.migrations import had_wrong_states

_WEIGHTS_AND_CODE = (".safetensors", ".bin", ".py")


def is_same_model(former: Path, current: Path) -> bool:
    """Whether two model folders hold the same network. Their tokenizers may differ."""
    before, now = MODEL.read(former), MODEL.read(current)
    for field in ("architecture", "layers", "width", "hub_id", "revision", "adapter"):
        if getattr(before, field) != getattr(now, field):
            return False
    names = _network_files(current)
    if names != _network_files(former) or _config(former) != _config(current):
        return False
    return all(filecmp.cmp(former / name, current / name, shallow=False) for name in names)


def was_corrected(model: Path, sites: Collection[str], longest: int, first_release: bool) -> bool:
    """Whether a correction in CHANGELOG.md may change the states of this model.

    Args:
        model: Its folder in the study.
        sites: Those that are taken.
        longest: The tokens of the longest text, with its special ones.
        first_release: Whether 0.1.0 computed the states.
    """
    card = MODEL.read(model)
    if had_wrong_states(card.architecture, sites, first_release):
        return True
    # Here, so that a study with nothing inherited needs no transformers to plan a dump.
    from pipeline.models.batch_effects import length_threshold, shares_experts
    from pipeline.models.loading import Checkpoint, text_config

    config = Checkpoint.of(card, model).config()
    parts = (config, text_config(config))
    is_quantised = any(getattr(part, "quantization_config", None) for part in parts)
    threshold = length_threshold(config)
    passes_threshold = threshold is not None and longest > threshold
    return is_quantised or passes_threshold or shares_experts(config)


def _network_files(folder: Path) -> set[Path]:
    files = (path for path in folder.rglob("*") if path.suffix in _WEIGHTS_AND_CODE)
    return {path.relative_to(folder) for path in files}


def _config(folder: Path) -> dict[str, object]:
    """Empty for a hub model, whose commit stands for it."""
    if not (folder / CONFIG).exists():
        return {}
    config: dict[str, object] = json.loads((folder / CONFIG).read_bytes())
    config.pop("transformers_version", None)
    return config
