"""Quantised checkpoints. They are dequantised as they load, and then run as any other.

A checkpoint that transformers would load wrongly is refused, because it would give plausible
vectors of another model.
"""

import importlib.util
from typing import Any

from pipeline.errors import InputError

# The methods that can be dequantised, each with the package that transformers needs for it.
_PACKAGE_OF_METHOD = {"fp8": None, "mxfp4": None, "compressed-tensors": "compressed_tensors"}


def ask_to_dequantise(config: Any, name: str) -> None:
    """Changes a checkpoint's `config` in place, so that loading dequantises the weights.

    Raises:
        InputError: If the method is not one that can be dequantised. transformers would load an
            unknown format as if it were plain weights.
    """
    parts = (config, config.get_text_config(decoder=True))
    declarations = [getattr(part, "quantization_config", None) for part in parts]
    declared = declarations[0] or declarations[1]
    if not declared:
        return
    settings = dict(declared)
    method = settings.get("quant_method", "a method that its config does not name")
    if settings.get("transform_config"):
        method = f"{method} and rotations"
    if method not in _PACKAGE_OF_METHOD:
        raise InputError(
            f"'{name}' is quantised with {method}, and Layerscope can dequantise only "
            f"{', '.join(_PACKAGE_OF_METHOD)}. Name the checkpoint that it was made from."
        )
    package = _PACKAGE_OF_METHOD[method]
    if package and not importlib.util.find_spec(package):
        raise InputError(f"'{name}' is quantised with {method}. Run `pip install {method}`.")
    for part in parts:
        part.quantization_config = settings | {"dequantize": True}


def require_whole_blocks(skeleton: Any, settings: dict[str, Any], name: str) -> None:
    """Refuses an `fp8` checkpoint in which a matrix ends in a partial block.

    Each block of weights shares one scale. transformers assumes that a matrix's blocks are all of
    one size, so it would apply the scales to the wrong weights.

    Args:
        skeleton: The model without weights, which gives the shapes.
        settings: The checkpoint's `quantization_config`.
        name: The checkpoint, for the message.
    """
    block_shape = settings.get("weight_block_size")
    if settings["quant_method"] != "fp8" or not block_shape:
        return
    unquantised_modules = settings.get("modules_to_not_convert") or ()
    for path, weight in skeleton.named_parameters():
        if "proj" not in path or weight.dim() < 2:
            continue
        module_path = path.removesuffix(".weight")
        if any(entry.endswith(module_path) for entry in unquantised_modules):
            continue
        for side, block_side in zip(weight.shape[-2:], block_shape, strict=False):
            if side > block_side and side % block_side != 0:
                raise InputError(
                    f"'{name}' is quantised in blocks of {block_shape}, which do not divide its "
                    f"{path}, so it cannot be dequantised. Name the checkpoint that it was made "
                    "from."
                )
