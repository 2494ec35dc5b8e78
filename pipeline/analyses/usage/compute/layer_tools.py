"""What a concept keeps for one layer: its eraser, the controls, and the steps of steering."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from pipeline.analyses.probing.settings import layer_among
from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.stored import ConceptManifest, layer_file
from pipeline.errors import InputError, layer_ranges
from pipeline.store.folder import fresh


@dataclass(frozen=True)
class LayerTools:
    eraser: Eraser
    controls: list[Eraser]
    steps: Tensor
    """(classes or 1, width), each as long as the spread of train along it. Or (0, width)."""

    def save(self, folder: Path, layer: int) -> None:
        erasers = [self.eraser, *self.controls]
        tensors = {
            "mean": self.eraser.mean,
            "read": torch.stack([own.read for own in erasers]),
            "write": torch.stack([own.write for own in erasers]),
            "steps": self.steps,
        }
        content = save({name: own.float().contiguous() for name, own in tensors.items()})
        fresh(folder / layer_file(layer)).write_bytes(content)

    @classmethod
    def load(cls, folder: Path, manifest: ConceptManifest, layer: int) -> Self:
        try:
            tensors = load_file(path := folder / layer_file(layer))
        except (OSError, SafetensorError):
            raise InputError(
                f"{path} is missing or damaged. Run `dvc pull` or `dvc repro`."
            ) from None
        own, *controls = (
            Eraser(tensors["mean"], read, write)
            for read, write in zip(tensors["read"], tensors["write"], strict=True)
        )
        origin = manifest.dump.origin(manifest.tasks[0].view)
        own = replace(own, origin=origin, layer=layer, spares=manifest.spares)
        return cls(own, controls, tensors["steps"])


def chosen_layers(held: list[int], asked: tuple[int, ...] | None, whose: str) -> list[int]:
    """Negative ones count back through `held`."""
    found = set()
    for layer in asked or held:
        if (number := layer_among(held, layer)) is None:
            raise InputError(f"layers: {whose} has layers {layer_ranges(held)}, and not {layer}.")
        found.add(number)
    return sorted(found)
