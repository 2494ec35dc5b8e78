"""The stored form of a joint label, which is several numbers that one probe predicts together.

Every label is stored as text. A joint label's text lists its numbers in the order of its columns,
as in "48.85, 2.35".
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_SEPARATOR = ", "


def join_numbers(numbers: Iterable[float]) -> str:
    """Writes one example's numbers as a label. No digit is lost."""
    return _SEPARATOR.join(repr(float(number)) for number in numbers)


def split_numbers(label: str) -> list[float]:
    """Reads the numbers of a regression's label. One that is not joint gives a list of one."""
    return [float(number) for number in label.split(_SEPARATOR)]


def label_values(labels: Iterable[str]) -> NDArray:
    """Reads a regression's labels as (examples,), or if they are joint as (examples, columns)."""
    values = np.array([split_numbers(label) for label in labels], float, ndmin=2)
    return values if values.shape[1] > 1 else values.ravel()
