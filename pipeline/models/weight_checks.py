"""Checking that a checkpoint's weights and the model that runs belong together.

transformers only warns where it makes up a missing weight, or skips one that it has no place for.
Either gives the vectors of another model, so both are refused. An unused weight is harmless only
outside the part that runs, as in a head or a decoder.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from pipeline.errors import InputError

# Constants that older releases of transformers saved, and that models compute for themselves.
_CONSTANTS = ("masked_bias", "causal_mask", "inv_freq", "position_ids", "embed_positions")
# GPT-2 and its kin saved their causal mask under these names.
_CAUSAL_MASKS = (".attn.bias", ".attention.bias")
# A quantised checkpoint may say how to round the states, which are not rounded here.
_SCALES_OF_STATES = ("activation_scale", "input_scale", "input_zero_point", "k_scale", "v_scale")


def check_weights(network: Any, running: Any, report: Mapping[str, Any], name: str) -> None:
    """Refuses weights that would be random, and weights that the model would leave unused.

    Args:
        network: What `from_pretrained` gave.
        running: The part of it that will run.
        report: The `missing_keys` and `unexpected_keys` of loading it.
        name: The checkpoint's, for the message.
    """
    class_name = type(network).__name__
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise InputError(
            f"'{name}' lacks {len(missing)} weights that {class_name} needs, such as {missing[0]}. "
            "They would be random."
        )
    unexpected = [key for key in report["unexpected_keys"] if not _is_harmless(key)]
    unused = keys_in_running_part(network, running, unexpected)
    if unused:
        is_scale = "scale" in unused[0].rpartition(".")[2]
        question = "Is it quantised in another format" if is_scale else "Is its config.json right"
        raise InputError(
            f"'{name}' has {len(unused)} weights that {class_name} would leave unused, such as "
            f"{unused[0]}. It would not be the model that was saved. {question}? See "
            "docs/models.md."
        )


def keys_in_running_part(network: Any, running: Any, keys: Iterable[str]) -> list[str]:
    """Selects the keys that lie in a block of `running`, or in one of its leaf modules.

    Args:
        network: The module from which the keys are paths.
        running: The part of it that will run.
        keys: Names of weights, which need not exist in `network`.

    Returns:
        Those keys, sorted.
    """
    running_modules: set[nn.Module] = set()
    for module in running.modules():
        if isinstance(module, nn.ModuleList):
            for block in module:
                running_modules.update(block.modules())
        elif not list(module.children()):
            running_modules.add(module)
    return sorted(key for key in keys if _innermost_module(network, key) in running_modules)


def _innermost_module(network: Any, key: str) -> nn.Module:
    """Follows a key's path through the network, as far as its modules exist."""
    names = key.split(".")[:-1]
    # A key may have the body's prefix where the network has no head, or lack it where it has one.
    if names[:1] == [network.base_model_prefix] and not hasattr(network, names[0]):
        names = names[1:]
    module = network
    if names and not hasattr(network, names[0]):
        module = getattr(network, network.base_model_prefix, network)
    for name in names:
        child = getattr(module, name, None)
        if not isinstance(child, nn.Module):
            break
        module = child
    return module


def _is_harmless(key: str) -> bool:
    """Tells whether the model is the same without this saved tensor."""
    name = key.rpartition(".")[2]
    return name in _CONSTANTS or name in _SCALES_OF_STATES or key.endswith(_CAUSAL_MASKS)
