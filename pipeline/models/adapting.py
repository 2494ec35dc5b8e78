"""Applying an adapter to a loaded model, through peft.

The adapter stays apart from the base's weights, as it was in training. Merged in half precision,
much of it would be rounded away.
"""

import pickle
import re
import warnings
from typing import Any

import peft
import torch
from accelerate.utils import align_module_device, has_offloaded_params
from safetensors import SafetensorError
from torch import Tensor, nn

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.adapter import Adapter
from pipeline.models.weight_checks import in_running_part

# peft puts this before the name of every weight that it saves.
_SAVED_UNDER = "base_model.model."
_NAME = "default"
_LOW_RANK_FACTOR = re.compile(r".*\.lora_[AB]\.weight")
_HEADS_OF_WORDS = (None, "CAUSAL_LM", "FEATURE_EXTRACTION")
_ERRORS = (OSError, ValueError, KeyError, TypeError, RuntimeError, ImportError)
_LAYERS_TESTED = 8


class _Headless(nn.Module):
    """A body under the name that it has below a head, so that the adapter's names fit it."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.config = body.config
        self.base_model_prefix = body.base_model_prefix
        self.add_module(body.base_model_prefix, body)
        self.get_input_embeddings = body.get_input_embeddings

    def get_output_embeddings(self) -> None:
        return None


def apply_adapter(network: Any, running: Any, adapter: Adapter, merge: bool) -> None:
    """Changes `network` in place.

    Args:
        network: The base, with or without its head, already on its devices.
        running: The part of `network` that will run. Weights for other parts are left out.
        adapter: Was trained on this base, with any head or none.
        merge: Whether to add it into the base's weights, as further training needs.
    """
    weights = _weights(adapter)
    host = _as_in_training(network, weights)
    if (
        network.base_model is not network
        and adapter.settings.get("task_type") not in _HEADS_OF_WORDS
    ):
        raise InputError(
            f"The adapter '{adapter.name}' was trained for {adapter.settings['task_type']}, so "
            "the model no longer predicts words."
        )
    _require_loaded_weights(network, adapter, weights)
    weights = {
        key: values
        for key, values in weights.items()
        if _is_for_a_part(host, key.removeprefix(_SAVED_UNDER))
    }
    try:
        # peft draws starting weights, which must not move the caller's generator.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            _grow_vocabulary(network, adapter)
            adapted = peft.PeftModel(host, _config(adapter), _NAME)
            _place_offloaded_factors(host)
            report = peft.set_peft_model_state_dict(adapted, weights, _NAME)
    except _ERRORS as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The adapter '{adapter.name}' does not fit its base: {cause}") from None
    _require_all_used(host, running, report, adapter)
    if adapter.lies_beside_base:
        _require_unmerged_base(running, adapter)
    if merge:
        adapted.merge_and_unload()
        network.requires_grad_(True)
    network.eval()


def adapted_vocabulary(network: Any, adapter: Adapter) -> int:
    """The number of embeddings. An adapter that was trained with new tokens brings more."""
    table = network.get_input_embeddings()
    path = next(name for name, module in network.named_modules() if module is table)
    saved = re.compile(rf".*\.{path.rpartition('.')[2]}(\.token_adapter)?(\.base_layer)?\.weight")
    rows = [len(values) for key, values in _weights(adapter).items() if saved.fullmatch(key)]
    return rows[0] if rows else len(table.weight)


def _grow_vocabulary(network: Any, adapter: Adapter) -> None:
    rows = adapted_vocabulary(network, adapter)
    if rows != len(network.get_input_embeddings().weight):
        network.resize_token_embeddings(rows, mean_resizing=False)


def _weights(adapter: Adapter) -> dict[str, Tensor]:
    file = adapter.weights_file
    try:
        return dict(peft.load_peft_weights(str(file.parent), device="cpu"))
    except (*_ERRORS, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"{file.name} of '{adapter.name}' cannot be read: {error}") from None


def _config(adapter: Adapter) -> Any:
    config = peft.PeftConfig.from_pretrained(str(adapter.folder))
    config.inference_mode = True
    return config


def _as_in_training(network: Any, weights: dict[str, Tensor]) -> Any:
    """A module in which the body has the name that it had when the adapter was saved."""
    body = network.base_model
    below_head = f"{_SAVED_UNDER}{network.base_model_prefix}."
    if not any(key.startswith(below_head) for key in weights):
        had_only_head = body is not network and not any(
            _is_for_a_part(body, key.removeprefix(_SAVED_UNDER)) for key in weights
        )
        return network if had_only_head else body
    return _Headless(body) if body is network else network


def _is_for_a_part(host: Any, key: str) -> bool:
    """False for a head or a decoder that was not loaded."""
    return hasattr(host, key.partition(".")[0])


def _require_loaded_weights(network: Any, adapter: Adapter, weights: dict[str, Tensor]) -> None:
    """Offloaded weights are read again for each pass, which would undo any change to them."""
    if not any(weight.is_meta for weight in network.parameters()):
        return
    start = adapter.settings.get("init_lora_weights", True)
    changes_base = start not in (True, False, "gaussian", "eva", "orthogonal")
    if changes_base or not all(map(_LOW_RANK_FACTOR.fullmatch, weights)):
        raise InputError(
            f"The base of '{adapter.name}' does not fit in memory, and only a plain LoRA adapter "
            "can run on offloaded weights. Set its `precision` to bfloat16, or raise "
            "`runtime.max_memory`."
        )


def _place_offloaded_factors(host: Any) -> None:
    """peft makes them where their layer lies, which for an offloaded layer is nowhere."""
    for layer in _lora_layers(host):
        if has_offloaded_params(layer.base_layer):
            with align_module_device(layer.base_layer):
                device = layer.base_layer.weight.device
            layer.lora_A.to_empty(device=device)
            layer.lora_B.to_empty(device=device)


def _lora_layers(module: Any) -> list[Any]:
    return [layer for layer in module.modules() if isinstance(layer, peft.tuners.lora.Linear)]


def _require_all_used(host: Any, running: Any, report: Any, adapter: Adapter) -> None:
    """peft would make up a weight that the file lacks, and skip one that fits nowhere."""
    missing = [
        key.removeprefix(_SAVED_UNDER) for key in report.missing_keys if _NAME in key.split(".")
    ]
    # peft saves a tied weight only under its first name, and does not save AdaLoRA's `ranknum`.
    first_names = dict(host.named_parameters())
    missing = [key for key in missing if key in first_names and ".ranknum." not in key]
    for keys, cause in (
        (report.unexpected_keys, "has no place for"),
        (missing, "gets nothing for"),
    ):
        names = in_running_part(host, running, [key.removeprefix(_SAVED_UNDER) for key in keys])
        if names:
            raise InputError(
                f"The adapter '{adapter.name}' does not fit its base: the model {cause} {names[0]}."
            )


@torch.no_grad()
def _require_unmerged_base(running: Any, adapter: Adapter) -> None:
    """People save merged weights beside their adapter too, which would then count twice.

    The weights' component along the adapter's change is near that change if they hold it, and
    is otherwise noise of about their standard deviation.
    """
    verdicts = []
    for layer in _lora_layers(running)[:_LAYERS_TESTED]:
        change = layer.get_delta_weight(_NAME).float()
        with align_module_device(layer.base_layer):
            base = layer.base_layer.weight.to(change)
        length = change.norm()
        if length > 2 * base.std():
            component = (base * change).sum() / length
            verdicts.append(bool(component > length / 2))
    if 4 * sum(verdicts) > 3 * len(verdicts) and len(verdicts) > 1:
        raise InputError(
            f"The full weights in '{adapter.name}' seem to hold its adapter already, which would "
            "count twice. Move the adapter's files to a folder of their own, and name either."
        )
