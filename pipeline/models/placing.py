"""Where a model's weights go: straight to one device, or through accelerate over several places.

A `Placement` holds the arguments of `from_pretrained` that decide this. A *place* is, as in
accelerate, a GPU's number, "cpu" or "disk". A weight that does not lie where it is used is
*offloaded*: the model has it on the meta device, and accelerate reads it for each pass.
"""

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

# The share of the free memory that weights may take. The rest is for the states of a pass.
_SHARE_FOR_WEIGHTS = 0.85
# A block cannot be divided, so a model that is spread leaves some room on each GPU unused.
_SPREAD_MARGIN = 1.5
_ADVICE = "Set its `precision` to bfloat16, raise `runtime.max_memory` or use more devices."
# accelerate would report offloading in terms of the meta device. `Placement.check` says it plainly.
logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Placement:
    """Where a model's weights go. By default, the whole model lies on the CPU.

    Attributes:
        device_map: The place of each module by its path, or a strategy of accelerate.
        max_memory: For a strategy, the bytes of weights that each place may take.
    """

    device_map: str | dict[str, Any] | None = None
    max_memory: dict[int | str, int] | None = None

    @classmethod
    def on(cls, device: torch.device) -> Self:
        """Puts the whole model on one device."""
        if device.type == "cpu":
            return cls()
        return cls(device_map={"": device})

    @classmethod
    def within(
        cls, runtime: RuntimeSettings, device: torch.device, weight_bytes: float = math.inf
    ) -> Self:
        """Puts the model on the first GPU that has room for it, or else spreads it.

        A spread model fills the GPUs in turn, then RAM, and then the disk.

        Args:
            runtime: Its `max_memory` takes the place of the free memory.
            device: If it names one GPU, no other is used.
            weight_bytes: The model's size. Asking a GPU for its free memory takes some of that
                memory, so only as many are asked as this size needs.
        """
        if device.type == "mps":
            return cls.on(device)
        gpus: list[int] = []
        if device.type == "cuda":
            names_one_gpu = device.index is not None
            gpus = [device.index] if names_one_gpu else list(range(torch.cuda.device_count()))
            # An earlier model's memory counts as taken until torch gives it back.
            torch.cuda.empty_cache()

        user_limits = runtime.max_memory
        limits: dict[int | str, int] = {}
        for gpu in gpus:
            limits[gpu] = int(user_limits["gpu"]) if "gpu" in user_limits else _room_on_gpu(gpu)
            if limits[gpu] >= weight_bytes:
                return cls.on(torch.device("cuda", gpu))
            if sum(limits.values()) >= _SPREAD_MARGIN * weight_bytes:
                break
        room_in_ram = _SHARE_FOR_WEIGHTS * psutil.virtual_memory().available
        limits["cpu"] = int(user_limits.get("cpu", room_in_ram))
        return cls(device_map="sequential", max_memory=limits)

    @classmethod
    def streamed(cls, skeleton: Any) -> Self:
        """Leaves the blocks and the token embeddings on disk, to be read as they are used."""
        embeddings_shape = skeleton.get_input_embeddings().weight.shape
        # Llama 4 sends the ids to the device of its embeddings, so those cannot stay on disk.
        streams_embeddings = not skeleton.config.model_type.startswith("llama4")
        on_disk: set[nn.Module] = set()
        for module in skeleton.modules():
            embeds_tokens = (
                isinstance(module, nn.Embedding) and module.weight.shape == embeddings_shape
            )
            if isinstance(module, nn.ModuleList) or (embeds_tokens and streams_embeddings):
                on_disk.add(module)
        return cls(device_map=_build_device_map(skeleton, "", on_disk))

    def options(self) -> dict[str, Any]:
        """Returns the arguments for `from_pretrained`."""
        if self.device_map is None:
            return {}
        # Only what cannot be read straight from a safetensors file is written to this folder.
        folder = mkdtemp(prefix="layerscope-offload-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        limits = None if self.max_memory is None else dict(self.max_memory)
        return {"device_map": self.device_map, "max_memory": limits, "offload_folder": folder}

    def check(self, model: Any, name: str) -> None:
        """Says so if the loaded model is spread, and refuses one that cannot run as it lies."""
        if not self.max_memory:
            return
        # A model that lies on one device has no map.
        device_map = getattr(model, "hf_device_map", None) or {"": _place_of(model.device)}
        places = list(dict.fromkeys(device_map.values()))
        gpus = [place for place in self.max_memory if place != "cpu"]
        if len(places) == 1 and places[0] in (gpus or ["cpu"]):
            return

        limits = []
        for place, limit in self.max_memory.items():
            limits.append(f"{_place_name(place)} {byte_size(limit)}")
        problem = (
            f"'{name}' does not fit: it has {byte_size(model.get_memory_footprint())} of weights, "
            f"and there is room for {', '.join(limits)}."
        )
        if gpus and set(gpus).isdisjoint(places):
            raise InputError(f"{problem} Not even its largest part fits on a GPU. {_ADVICE}")
        is_offloaded = _has_offloaded_weights(model)
        # RWKV rescales its weights in place, which offloading would silently undo.
        if is_offloaded and getattr(model.config, "rescale_every", None):
            raise InputError(f"{problem} This architecture cannot be offloaded. {_ADVICE}")

        notice = f"'{name}' is spread over: {', '.join(_place_name(place) for place in places)}."
        if is_offloaded:
            notice += f" Offloaded parts are read again for each batch, which is slow. {_ADVICE}"
        print(notice, file=sys.stderr)


@contextmanager
def explain_offloading_errors(model: Any) -> Iterator[None]:
    """Turns the failure of a model that cannot run offloaded into an `InputError`.

    Some models read a module's weights without calling it, so accelerate never loads them.
    """
    try:
        yield
    except RuntimeError as error:
        if "meta" not in str(error) or not _has_offloaded_weights(model):
            raise
        raise InputError(
            f"This {model.config.model_type} does not fit in memory, and cannot run offloaded. "
            f"{_ADVICE}"
        ) from None


def input_device(model: Any, fallback: torch.device) -> torch.device:
    """Returns the device on which the model starts, or `fallback` if all of it is offloaded."""
    for weight in [model.get_input_embeddings().weight, *model.parameters()]:
        if not weight.is_meta:
            return weight.device
    return fallback


def _has_offloaded_weights(model: Any) -> bool:
    return any(weight.is_meta for weight in model.parameters())


def _room_on_gpu(gpu: int) -> int:
    """Returns how many bytes of weights fit on a GPU."""
    try:
        free_bytes, _ = torch.cuda.mem_get_info(gpu)
    except RuntimeError as error:
        # On a GPU that others have filled, even this call runs out of memory.
        if not is_out_of_memory(error):
            raise
        return 0
    return int(_SHARE_FOR_WEIGHTS * free_bytes)


def _place_of(device: torch.device) -> int | str:
    """Returns accelerate's name for a device."""
    return device.index if device.type == "cuda" else device.type


def _place_name(place: object) -> str:
    """Returns a place's name for a message."""
    return f"cuda:{place}" if isinstance(place, int) else str(place)


def _build_device_map(module: nn.Module, path: str, on_disk: set[nn.Module]) -> dict[str, str]:
    """Maps the modules in `on_disk` to the disk, and all the rest of `module` to the CPU.

    Args:
        module: A model, or a module within it.
        path: The path of `module` in the model, which is empty for the model itself.
        on_disk: Modules at any depth.
    """
    if module in on_disk:
        return {path: "disk"}
    if on_disk.isdisjoint(module.modules()):
        return {path: "cpu"}
    prefix = f"{path}." if path else ""
    device_map = {}
    for name, _ in module.named_parameters(recurse=False):
        device_map[prefix + name] = "cpu"
    for name, _ in module.named_buffers(recurse=False):
        device_map[prefix + name] = "cpu"
    for name, child in module.named_children():
        device_map.update(_build_device_map(child, prefix + name, on_disk))
    return device_map
