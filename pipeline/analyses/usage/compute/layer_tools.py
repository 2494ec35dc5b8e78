"""What a concept stores for one layer: its eraser, the controls, and the steps of steering."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from pipeline.analyses.probing.settings import resolve_layer
from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.stored import ConceptManifest, layer_file
from pipeline.errors import InputError, layer_ranges
from pipeline.store.folder import fresh


@dataclass(frozen=True)
class LayerTools:
    """All that is needed to intervene on a concept at one layer.

    Attributes:
        eraser: Removes the concept.
        controls: Erasers of random labels, with the same mean and rank.
        steps: A step toward each class, as (classes, width), or (1, width) for a regression. Each
            is as long as the standard deviation of the training vectors along it. A layer that
            cannot be steered has (0, width).
    """

    eraser: Eraser
    controls: list[Eraser]
    steps: Tensor

    def save(self, folder: Path, layer: int) -> None:
        """Write the layer's file, in float32. The eraser is stacked first, then the controls."""
        erasers = [self.eraser, *self.controls]
        tensors = {
            "mean": self.eraser.mean,
            "read": torch.stack([eraser.read for eraser in erasers]),
            "write": torch.stack([eraser.write for eraser in erasers]),
            "steps": self.steps,
        }
        content = save({name: tensor.float().contiguous() for name, tensor in tensors.items()})
        fresh(folder / layer_file(layer)).write_bytes(content)

    @classmethod
    def load(cls, folder: Path, manifest: ConceptManifest, layer: int) -> Self:
        """Read one layer's file from a concept's results."""
        path = folder / layer_file(layer)
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError):
            raise InputError(
                f"{path} is missing or damaged. Run `dvc pull` or `dvc repro`."
            ) from None
        erasers = []
        for read, write in zip(tensors["read"], tensors["write"], strict=True):
            erasers.append(Eraser(tensors["mean"], read, write))
        origin = manifest.dump.origin(manifest.tasks[0].view)
        eraser = replace(
            erasers[0],
            origin=origin,
            layer=layer,
            spares_special_tokens=manifest.spares_special_tokens,
        )
        return cls(eraser, erasers[1:], tensors["steps"])


def chosen_layers(available: list[int], requested: tuple[int, ...] | None, owner: str) -> list[int]:
    """Resolve the requested layers, and return them sorted and without repeats.

    Args:
        available: The layers from which to choose.
        requested: None asks for all. A negative number counts back through `available`.
        owner: What has those layers, as an error names it.
    """
    layers = set()
    for number in requested or available:
        layer = resolve_layer(available, number)
        if layer is None:
            raise InputError(
                f"layers: {owner} has layers {layer_ranges(available)}, and not {number}."
            )
        layers.add(layer)
    return sorted(layers)
