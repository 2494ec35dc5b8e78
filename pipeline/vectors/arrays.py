"""Arrays that callers pass in, torch's too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError


def finite_array(values: Any, name: str, dimensions: tuple[int, ...]) -> NDArray:
    if isinstance(values, list | tuple):
        values = list(map(_detached, values))
    try:
        array = np.asarray(_detached(values))
        array = array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers.") from None
    if array.ndim not in dimensions or not array.size:
        wanted = " or ".join(map(str, dimensions))
        raise InputError(
            f"{name} must have {wanted} dimensions and not be empty; its shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return array


def _detached(values: Any) -> Any:
    if not hasattr(type(values), "detach"):
        return values
    values = values.detach().cpu()
    return values.float() if values.element_size() < 4 else values
