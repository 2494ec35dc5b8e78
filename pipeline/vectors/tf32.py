"""Whether TF32 is precise enough for some texts under some model.

TF32 usually moves a vector about as much as storing it in float16 does. But a model may magnify
rounding, so a few texts run both ways first.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.models.tokenizing import Tokens
from pipeline.vectors.stored import View

TOLERANCE = 0.01
"""The error that a layer may have, as a share of the spread between the texts' vectors."""

_SAMPLE_TEXTS = 8
# The sample runs twice, so TF32 would save nothing on fewer texts than this.
_FEWEST_TEXTS = 4 * _SAMPLE_TEXTS
# Where all texts have one vector, their spread counts as this share of its length.
_LEAST_SPREAD = 1e-3


def sample_of(sentences: Sequence[Tokens]) -> list[Tokens]:
    """Picks texts from the shortest to the longest, or none if there are too few to gain."""
    by_length = sorted((text for text in sentences if text.ids), key=lambda text: len(text.ids))
    if len(by_length) < _FEWEST_TEXTS:
        return []
    ranks = np.linspace(0, len(by_length) - 1, _SAMPLE_TEXTS).round().astype(int)
    return [by_length[rank] for rank in ranks]


def worst_error(rounded: Mapping[View, NDArray], exact: Mapping[View, NDArray]) -> float:
    """Returns the largest error of any layer, as a share of the spread between its rows.

    Args:
        rounded: By view, the vectors under TF32, as (layers, rows, width).
        exact: The same in full float32.
    """
    errors = [0.0]
    for view, stack in exact.items():
        for layer, rounded_layer in zip(stack, rounded[view], strict=True):
            error = np.linalg.norm(rounded_layer - layer)
            if error:
                spread = np.linalg.norm(layer - layer.mean(0))
                errors.append(float(error / max(spread, _LEAST_SPREAD * np.linalg.norm(layer))))
    return max(errors)
