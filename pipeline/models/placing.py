"""Where a model's weights go: straight to the device, or through accelerate over several places."""

import atexit
import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import mkdtemp
from typing import Any, Self

import psutil
import torch
from torch import nn

from pipeline.errors import InputError
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings

# Of the free memory. The rest is for the states of a pass.
_FOR_WEIGHTS = 0.85
_ADVICE = "Set its `precision` to bfloat16, raise `runtime.max_memory` or use more devices."
# It would report offloading in terms of the meta device.
logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Placement:
    """By default, the whole model on the CPU."""

    device_map: str | dict[str, Any] | None = None
    max_memory: dict[int | str, int] | None = None

    @classmethod
    def on(cls, device: torch.device) -> Self:
        return cls(None if device.type == "cpu" else {"": device})

    @classmethod
    def within(cls, runtime: RuntimeSettings, device: torch.device) -> Self:
        """Fills the device; then, unless one GPU was named, the others; then RAM; then disk."""
        if device.type == "mps":
            return cls.on(device)
        gpus = []
        if device.type == "cuda":
            gpus = [*range(torch.cuda.device_count())] if device.index is None else [device.index]
        if gpus:
            # An earlier model's memory counts as taken until torch gives it back.
            torch.cuda.empty_cache()
        asked = runtime.max_memory
        limits: dict[int | str, int] = {
            gpu: int(asked.get("gpu", _FOR_WEIGHTS * torch.cuda.mem_get_info(gpu)[0]))
            for gpu in gpus
        }
        limits["cpu"] = int(asked.get("cpu", _FOR_WEIGHTS * psutil.virtual_memory().available))
        return cls("sequential", limits)

    @classmethod
    def streamed(cls, skeleton: Any) -> Self:
        """The blocks and the vocabulary's embeddings stay on disk, to be read as they are used."""
        words = skeleton.get_input_embeddings().weight.shape
        large: set[nn.Module] = {
            module
            for module in skeleton.modules()
            if isinstance(module, nn.ModuleList)
            or (isinstance(module, nn.Embedding) and module.weight.shape == words)
        }
        return cls(dict(_device_map(skeleton, "", large)))

    def options(self) -> dict[str, Any]:
        """For `from_pretrained`, which writes to the folder only what safetensors cannot serve."""
        if self.device_map is None:
            return {}
        folder = mkdtemp(prefix="layerscope-offload-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        limits = self.max_memory and dict(self.max_memory)
        return {"device_map": self.device_map, "max_memory": limits, "offload_folder": folder}

    def check(self, model: Any, name: str) -> None:
        """Says so if the model is spread, and refuses one that cannot run as it lies."""
        places = [*dict.fromkeys(getattr(model, "hf_device_map", {}).values())]
        if not self.max_memory or not (len(places) > 1 or "disk" in places):
            return
        gpus = [place for place in self.max_memory if place != "cpu"]
        limits = ", ".join(f"{_named(at)} {byte_size(n)}" for at, n in self.max_memory.items())
        problem = f"'{name}' does not fit: it has {byte_size(model.get_memory_footprint())} of "
        problem += f"weights, and there is room for {limits}."
        if gpus and not set(gpus) & set(places):
            raise InputError(f"{problem} Not even its largest part fits on a GPU. {_ADVICE}")
        offloaded = any(weight.is_meta for weight in model.parameters())
        # RWKV rescales its weights in place, which offloading would silently undo.
        if offloaded and getattr(model.config, "rescale_every", None):
            raise InputError(f"{problem} This architecture cannot be offloaded. {_ADVICE}")
        slow = f" Offloaded parts are read again for each batch, which is slow. {_ADVICE}"
        spread = ", ".join(map(_named, places))
        print(f"'{name}' is spread over: {spread}.{slow if offloaded else ''}", file=sys.stderr)


@contextmanager
def offloading_explained(model: Any) -> Iterator[None]:
    """Some models read a module's weights without calling it, so accelerate never loads them."""
    try:
        yield
    except RuntimeError as error:
        if "meta" not in str(error) or not any(weight.is_meta for weight in model.parameters()):
            raise
        raise InputError(
            f"This {model.config.model_type} does not fit in memory, and cannot run offloaded. "
            f"{_ADVICE}"
        ) from None


def _named(place: object) -> str:
    return f"cuda:{place}" if isinstance(place, int) else str(place)


def _device_map(module: nn.Module, path: str, on_disk: set[nn.Module]) -> list[tuple[str, str]]:
    if module in on_disk:
        return [(path, "disk")]
    if on_disk.isdisjoint(module.modules()):
        return [(path, "cpu")]
    prefix = f"{path}." if path else ""
    own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
    return [(prefix + name, "cpu") for name, _ in own] + [
        entry
        for name, child in module.named_children()
        for entry in _device_map(child, prefix + name, on_disk)
    ]
