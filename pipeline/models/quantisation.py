"""Quantised checkpoints. They are dequantised as they load, and then run as any other."""

import importlib.util
from typing import Any

from pipeline.errors import InputError

# By `quant_method`: the package that transformers needs for it, if any.
_FORMATS = {"fp8": None, "mxfp4": None, "compressed-tensors": "compressed_tensors"}


def ask_to_dequantise(config: Any, name: str) -> None:
    """Changes a checkpoint's `config` so that loading dequantises, or refuses its format.

    transformers would load a format that it does not know as if it were plain weights.
    """
    holders = (config, config.get_text_config(decoder=True))
    declared = [getattr(holder, "quantization_config", None) for holder in holders]
    if not any(declared):
        return
    settings = dict(next(filter(None, declared)))
    method = settings.get("quant_method", "a method that its config does not name")
    if settings.get("transform_config"):
        method = f"{method} and rotations"
    if method not in _FORMATS:
        raise InputError(
            f"'{name}' is quantised with {method}, and Layerscope can dequantise only "
            f"{', '.join(_FORMATS)}. Name the checkpoint that it was made from."
        )
    package = _FORMATS[method]
    if package and not importlib.util.find_spec(package):
        raise InputError(f"'{name}' is quantised with {method}. Run `pip install {method}`.")
    for holder in holders:
        holder.quantization_config = settings | {"dequantize": True}


def require_whole_blocks(skeleton: Any, settings: dict[str, Any], name: str) -> None:
    """Refuses an `fp8` checkpoint in which a matrix ends in a partial block.

    Each block of weights shares one scale. transformers assumes that a matrix's blocks are all of
    one size, so it would apply the scales to the wrong weights.

    Args:
        skeleton: The model without weights, which gives the shapes.
        settings: The checkpoint's `quantization_config`.
        name: The checkpoint, for the message.
    """
    block = settings.get("weight_block_size")
    if settings["quant_method"] != "fp8" or not block:
        return
    unquantised = settings.get("modules_to_not_convert") or ()
    for path, weight in skeleton.named_parameters():
        if "proj" not in path or weight.dim() < 2:
            continue
        module = path.removesuffix(".weight")
        if any(entry.endswith(module) for entry in unquantised):
            continue
        sides = zip(weight.shape[-2:], block, strict=False)
        if any(length > size and length % size for length, size in sides):
            raise InputError(
                f"'{name}' is quantised in blocks of {block}, which do not divide its {path}, so "
                "it cannot be dequantised. Name the checkpoint that it was made from."
            )
