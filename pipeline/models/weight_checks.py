"""Whether a checkpoint's weights and the model that runs belong together."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from pipeline.errors import InputError

# Constants that older releases of transformers saved, and that models now compute.
_CONSTANTS = ("masked_bias", "causal_mask", "inv_freq", "position_ids", "embed_positions")
# GPT-2 and its kin saved their causal mask under these names.
_MASKS = (".attn.bias", ".attention.bias")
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
    kind = type(network).__name__
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise InputError(
            f"'{name}' lacks {len(missing)} weights that {kind} needs, such as {missing[0]}. "
            "They would be random."
        )
    extra = [key for key in report["unexpected_keys"] if not _is_harmless(key)]
    unused = in_running_part(network, running, extra)
    if unused:
        is_scale = "scale" in unused[0].rpartition(".")[2]
        question = "Is it quantised in another format" if is_scale else "Is its config.json right"
        raise InputError(
            f"'{name}' has {len(unused)} weights that {kind} would leave unused, such as "
            f"{unused[0]}. It would not be the model that was saved. {question}? See "
            "docs/models.md."
        )


def in_running_part(network: Any, running: Any, keys: Iterable[str]) -> list[str]:
    """Those of `keys` that lie in a block of `running`, or in one of its layers with weights."""
    parts: set[nn.Module] = set()
    for module in running.modules():
        if isinstance(module, nn.ModuleList):
            parts.update(inner for block in module for inner in block.modules())
        elif not list(module.children()):
            parts.add(module)
    return sorted(key for key in keys if _owner(network, key) in parts)


def _owner(network: Any, key: str) -> nn.Module:
    """The innermost module on the key's path. A body takes keys with or without its prefix."""
    names = key.split(".")[:-1]
    if names[:1] == [network.base_model_prefix] and not hasattr(network, names[0]):
        names = names[1:]
    owner = network
    if names and not hasattr(network, names[0]):
        owner = getattr(network, network.base_model_prefix, network)
    for name in names:
        child = getattr(owner, name, None)
        if not isinstance(child, nn.Module):
            break
        owner = child
    return owner


def _is_harmless(key: str) -> bool:
    name = key.rpartition(".")[2]
    return name in (*_CONSTANTS, *_SCALES_OF_STATES) or key.endswith(_MASKS)
