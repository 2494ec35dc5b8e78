"""Applying an adapter to a loaded model, through peft.

The adapter stays apart from the base's weights, as it was in training. Merged in half precision,
much of it would be rounded away.

An adapter's weights are named by their path in the model that it was trained in, which may have
had another head than ours, or none. So the adapter is applied to a *host*: a module in which the
body has the name that it had then.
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
from pipeline.models.weight_checks import keys_in_running_part

# peft puts this before the name of every weight that it saves.
_PEFT_PREFIX = "base_model.model."
_ADAPTER_NAME = "default"
_LOW_RANK_FACTOR = re.compile(r".*\.lora_[AB]\.weight")
# After training for any other task, the model's head no longer predicts words.
_LANGUAGE_MODEL_TASKS = (None, "CAUSAL_LM", "FEATURE_EXTRACTION")
# The values of `init_lora_weights` that leave the base's weights as they are. PiSSA does not.
_PLAIN_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")
_PEFT_ERRORS = (OSError, ValueError, KeyError, TypeError, RuntimeError, ImportError)
_LAYERS_TESTED = 8


class _HeadlessHost(nn.Module):
    """A body under the name that it has below a head, so that the adapter's names fit it."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.config = body.config
        self.base_model_prefix = body.base_model_prefix
        self.add_module(body.base_model_prefix, body)
        self.get_input_embeddings = body.get_input_embeddings

    def get_output_embeddings(self) -> None:
        """Tells peft that there is no head."""


def apply_adapter(network: Any, running: Any, adapter: Adapter, merge: bool) -> None:
    """Applies an adapter to `network`, in place.

    Args:
        network: The base, with or without its head, already on its devices.
        running: The part of `network` that will run. Weights for other parts are left out.
        adapter: It was trained on this base, with any head or none.
        merge: Whether to add it into the base's weights, as further training needs.

    Raises:
        InputError: If the result would not be the model that was trained.
    """
    weights = _read_weights(adapter)
    host = _choose_host(network, weights)
    _require_usable_head(network, adapter)
    _require_plain_lora_if_offloaded(network, adapter, weights)
    weights = {key: values for key, values in weights.items() if _has_part_for(host, key)}
    try:
        # peft draws starting weights, which must not move the caller's generator.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            _resize_vocabulary(network, adapter)
            peft_model = peft.PeftModel(host, _read_peft_config(adapter), _ADAPTER_NAME)
            _place_offloaded_factors(host)
            report = peft.set_peft_model_state_dict(peft_model, weights, _ADAPTER_NAME)
    except _PEFT_ERRORS as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The adapter '{adapter.name}' does not fit its base: {cause}") from None

    _require_matching_weights(host, running, report, adapter)
    if adapter.lies_beside_base:
        _require_unmerged_base(running, adapter)
    if merge:
        peft_model.merge_and_unload()
        network.requires_grad_(True)
    network.eval()


def adapted_vocabulary_size(network: Any, adapter: Adapter) -> int:
    """Returns the number of embeddings. An adapter that was trained with new tokens brings more."""
    embeddings = network.get_input_embeddings()
    path = next(name for name, module in network.named_modules() if module is embeddings)
    name = path.rpartition(".")[2]
    saved_embeddings = re.compile(rf".*\.{name}(\.token_adapter)?(\.base_layer)?\.weight")
    for key, values in _read_weights(adapter).items():
        if saved_embeddings.fullmatch(key):
            return len(values)
    return len(embeddings.weight)


def _resize_vocabulary(network: Any, adapter: Adapter) -> None:
    """Gives the base as many embeddings as the adapter was trained with."""
    size = adapted_vocabulary_size(network, adapter)
    if size != len(network.get_input_embeddings().weight):
        network.resize_token_embeddings(size, mean_resizing=False)


def _read_weights(adapter: Adapter) -> dict[str, Tensor]:
    """Reads the adapter's weights onto the CPU, by the keys under which peft saved them."""
    file = adapter.weights_file
    try:
        return dict(peft.load_peft_weights(str(file.parent), device="cpu"))
    except (*_PEFT_ERRORS, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"{file.name} of '{adapter.name}' cannot be read: {error}") from None


def _read_peft_config(adapter: Adapter) -> Any:
    """Reads the adapter's config, set for inference."""
    config = peft.PeftConfig.from_pretrained(str(adapter.folder))
    config.inference_mode = True
    return config


def _choose_host(network: Any, weights: dict[str, Tensor]) -> Any:
    """Returns a module in which the body has the name that it had when the adapter was saved."""
    body = network.base_model
    has_head = body is not network
    body_prefix = f"{_PEFT_PREFIX}{network.base_model_prefix}."
    was_trained_below_head = any(key.startswith(body_prefix) for key in weights)
    if was_trained_below_head:
        return network if has_head else _HeadlessHost(body)
    adapts_only_head = has_head and not any(_has_part_for(body, key) for key in weights)
    return network if adapts_only_head else body


def _has_part_for(host: Any, saved_key: str) -> bool:
    """Tells whether a weight's part was loaded. A head or a decoder may not have been."""
    part = saved_key.removeprefix(_PEFT_PREFIX).partition(".")[0]
    return hasattr(host, part)


def _require_usable_head(network: Any, adapter: Adapter) -> None:
    """Refuses to predict words with an adapter that was trained for another task."""
    has_head = network.base_model is not network
    if has_head and adapter.settings.get("task_type") not in _LANGUAGE_MODEL_TASKS:
        raise InputError(
            f"The adapter '{adapter.name}' was trained for {adapter.settings['task_type']}, so "
            "the model no longer predicts words."
        )


def _require_plain_lora_if_offloaded(
    network: Any, adapter: Adapter, weights: dict[str, Tensor]
) -> None:
    """Refuses an adapter that would change offloaded weights.

    Those are read again for each pass, which would undo the change.
    """
    is_offloaded = any(weight.is_meta for weight in network.parameters())
    if not is_offloaded:
        return
    changes_base = adapter.settings.get("init_lora_weights", True) not in _PLAIN_INITIALISATIONS
    has_only_factors = all(_LOW_RANK_FACTOR.fullmatch(key) for key in weights)
    if changes_base or not has_only_factors:
        raise InputError(
            f"The base of '{adapter.name}' does not fit in memory, and only a plain LoRA adapter "
            "can run on offloaded weights. Set its `precision` to bfloat16, or raise "
            "`runtime.max_memory`."
        )


def _place_offloaded_factors(host: Any) -> None:
    """Moves the LoRA factors of each offloaded layer to the device on which the layer runs.

    peft makes them where the layer's weights lie, which is then the meta device.
    """
    for layer in _lora_layers(host):
        if has_offloaded_params(layer.base_layer):
            with align_module_device(layer.base_layer):
                device = layer.base_layer.weight.device
            layer.lora_A.to_empty(device=device)
            layer.lora_B.to_empty(device=device)


def _lora_layers(module: Any) -> list[Any]:
    """Lists the linear layers within `module` that have LoRA factors."""
    return [layer for layer in module.modules() if isinstance(layer, peft.tuners.lora.Linear)]


def _require_matching_weights(host: Any, running: Any, report: Any, adapter: Adapter) -> None:
    """Refuses an adapter whose file has a weight too many or too few for the running part.

    peft would skip a weight that fits nowhere, and make up one that the file lacks.

    Args:
        host: The module to which the adapter was applied.
        running: The part of it that will run.
        report: The `missing_keys` and `unexpected_keys` of loading the adapter's weights.
        adapter: For the message.
    """
    unexpected = [key.removeprefix(_PEFT_PREFIX) for key in report.unexpected_keys]
    # peft saves a tied weight only under its first name, which is the one listed here.
    first_names = dict(host.named_parameters())
    missing = []
    for saved_key in report.missing_keys:
        key = saved_key.removeprefix(_PEFT_PREFIX)
        is_of_adapter = _ADAPTER_NAME in saved_key.split(".")
        # peft never saves AdaLoRA's `ranknum`.
        if is_of_adapter and key in first_names and ".ranknum." not in key:
            missing.append(key)

    for keys, cause in ((unexpected, "has no place for"), (missing, "gets nothing for")):
        names = keys_in_running_part(host, running, keys)
        if names:
            raise InputError(
                f"The adapter '{adapter.name}' does not fit its base: the model {cause} {names[0]}."
            )


@torch.no_grad()
def _require_unmerged_base(running: Any, adapter: Adapter) -> None:
    """Refuses full weights that already hold the adapter beside them, which would count twice.

    Each tested layer's weights are projected onto the adapter's change to them. If they hold the
    change, the component is near its norm. Otherwise it is noise of about their standard deviation.
    """
    seems_merged = []
    for layer in _lora_layers(running)[:_LAYERS_TESTED]:
        change = layer.get_delta_weight(_ADAPTER_NAME).float()
        with align_module_device(layer.base_layer):
            base = layer.base_layer.weight.to(change)
        change_norm = change.norm()
        # A smaller change could not be told from the noise.
        if change_norm > 2 * base.std():
            component = (base * change).sum() / change_norm
            seems_merged.append(bool(component > change_norm / 2))
    if len(seems_merged) > 1 and seems_merged.count(True) > 0.75 * len(seems_merged):
        raise InputError(
            f"The full weights in '{adapter.name}' seem to hold its adapter already, which would "
            "count twice. Move the adapter's files to a folder of their own, and name either."
        )
