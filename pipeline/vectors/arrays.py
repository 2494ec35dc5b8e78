"""Checking the arrays that callers of the API pass in, which may be lists or torch's tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError


def finite_array(values: Any, name: str, dimensions: tuple[int, ...]) -> NDArray:
    """Does as `float_array`, and also refuses NaN and infinity."""
    array = float_array(values, name, dimensions)
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return array


def float_array(values: Any, name: str, dimensions: tuple[int, ...]) -> NDArray:
    """Converts values to an array of floats. Floats keep their type, and others become float64.

    Args:
        values: An array, a tensor, or a list of those or of numbers.
        name: What messages call the argument.
        dimensions: The numbers of dimensions that are allowed.

    Raises:
        InputError: If the values are ragged, empty or of other dimensions.
    """
    if isinstance(values, list | tuple):
        values = [_detach(value) for value in values]
    try:
        array = np.asarray(_detach(values))
        if array.dtype.kind != "f":
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers.") from None
    if array.ndim not in dimensions or not array.size:
        allowed = " or ".join(str(count) for count in dimensions)
        raise InputError(
            f"{name} must have {allowed} dimensions and not be empty; its shape is {array.shape}."
        )
    return array


def _detach(values: Any) -> Any:
    """Makes a tensor readable by numpy, without importing torch. Anything else passes through."""
    if not hasattr(type(values), "detach"):
        return values
    tensor = values.detach().cpu()
    # numpy has no bfloat16.
    return tensor.float() if tensor.element_size() < 4 else tensor
