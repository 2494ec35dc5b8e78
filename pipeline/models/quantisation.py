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
    """In `fp8`, a block of weights shares a scale, and a matrix may end in a smaller block.

    transformers takes all of a matrix's blocks for equal, and would then misplace the scales.
    """
    block = settings.get("weight_block_size")
    if settings["quant_method"] != "fp8" or not block:
        return
    plain = settings.get("modules_to_not_convert") or ()
    for path, weight in skeleton.named_parameters():
        module = path.removesuffix(".weight")
        is_quantised = "proj" in path and not any(entry.endswith(module) for entry in plain)
        sides = zip(weight.shape[-2:], block, strict=False)
        if is_quantised and weight.dim() > 1 and any(n > size and n % size for n, size in sides):
            raise InputError(
                f"'{name}' is quantised in blocks of {block}, which do not divide its {path}, so "
                "it cannot be dequantised. Name the checkpoint that it was made from."
            )
