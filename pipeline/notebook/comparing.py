"""The similarity of two arrays."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from pipeline.errors import InputError
from pipeline.notebook.arguments import finite_array
from pipeline.similarity.layer import Layer, Pair, Undefined
from pipeline.similarity.registry import MEASURES


def similarity(measure: str, x: ArrayLike, y: ArrayLike) -> float:
    arrays = finite_array(x, "x", (2,)), finite_array(y, "y", (2,))
    if len(arrays[0]) != len(arrays[1]):
        raise InputError(
            f"x has {len(arrays[0])} rows and y has {len(arrays[1])}; rows are the same examples."
        )
    try:
        return MEASURES[measure].compute(
            Pair(*(Layer(torch.from_numpy(np.array(a))) for a in arrays))
        )[0]
    except Undefined as reason:
        raise InputError(f"{measure} is undefined here: {reason}.") from None
