"""Where a model's weights go: straight to the device, or through accelerate over several places."""

import atexit
import logging
import math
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

from pipeline.errors import InputError, is_out_of_memory
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings

# Of the free memory. The rest is for the states of a pass.
_FOR_WEIGHTS = 0.85
# A block cannot be divided, so a model that is spread leaves some room on each GPU unused.
_SPREAD_MARGIN = 1.5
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
    def within(
        cls, runtime: RuntimeSettings, device: torch.device, weight_bytes: float = math.inf
    ) -> Self:
        """Fills the device; then, unless one GPU was named, the others; then RAM; then disk.

        Asking a GPU for its free memory takes some of it, so only as many are asked as a model of
        `weight_bytes` needs.
        """
        if device.type == "mps":
            return cls.on(device)
        gpus = []
        if device.type == "cuda":
            gpus = [*range(torch.cuda.device_count())] if device.index is None else [device.index]
            # An earlier model's memory counts as taken until torch gives it back.
            torch.cuda.empty_cache()
        asked = runtime.max_memory
        limits: dict[int | str, int] = {}
        for gpu in gpus:
            limits[gpu] = int(asked["gpu"]) if "gpu" in asked else _room_on(gpu)
            if limits[gpu] >= weight_bytes:
                return cls.on(torch.device("cuda", gpu))
            if sum(limits.values()) >= _SPREAD_MARGIN * weight_bytes:
                break
        limits["cpu"] = int(asked.get("cpu", _FOR_WEIGHTS * psutil.virtual_memory().available))
        return cls("sequential", limits)

    @classmethod
    def streamed(cls, skeleton: Any) -> Self:
        """The blocks and the vocabulary's embeddings stay on disk, to be read as they are used."""
        words = skeleton.get_input_embeddings().weight.shape
        if skeleton.config.model_type.startswith("llama4"):
            # It sends the ids to the device of its embeddings, so these must lie on one.
            words = None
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
        if not self.max_memory:
            return
        # A model that lies on one device has no map.
        device_map = getattr(model, "hf_device_map", None) or {"": _place_of(model.device)}
        places = [*dict.fromkeys(device_map.values())]
        gpus = [place for place in self.max_memory if place != "cpu"]
        if len(places) == 1 and places[0] in (gpus or ["cpu"]):
            return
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


def input_device(model: Any, fallback: torch.device) -> torch.device:
    """Where the model starts to compute. `fallback` is for one whose weights are all offloaded."""
    weights = [model.get_input_embeddings().weight, *model.parameters()]
    return next((weight.device for weight in weights if not weight.is_meta), fallback)


def _room_on(gpu: int) -> int:
    try:
        return int(_FOR_WEIGHTS * torch.cuda.mem_get_info(gpu)[0])
    except RuntimeError as error:
        # A GPU that others have filled has no room even for the question.
        if not is_out_of_memory(error):
            raise
        return 0


def _place_of(device: torch.device) -> int | str:
    return device.index if device.type == "cuda" else device.type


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
