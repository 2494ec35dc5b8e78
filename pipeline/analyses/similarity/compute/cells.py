"""The terms that all of a grid's code shares: the layers, what is asked of them, and the answers.

Layers are counted through all models and sites, so one index names a layer. A measure goes by its
name in the params, with `_standardised` added for its standardised form.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.layer import Measure, Pair, Undefined
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.errors import InputError
from pipeline.registry import is_user_name, loaded_code_digest

# How much memory one job may fill with layers at a time.
MEMORY_BYTES = 1_400_000_000


class Source(NamedTuple):
    """A layer that has not been read yet."""

    read: Callable[[], NDArray]
    """Gives its vectors, as (rows, width)."""
    width: int
    stack: int = 0
    """The layers of one model and site share this number, and are listed one after another."""


@dataclass(frozen=True)
class Sample:
    """The layers to compare, all over the same examples."""

    sources: list[Source]
    rows: int
    seed: int = 0
    """It decides the shuffle for the noise floor."""

    def load(self, index: int, device: torch.device) -> torch.Tensor:
        """Reads one layer's vectors, as (rows, width)."""
        return torch.from_numpy(self.sources[index].read()).to(device)

    def shuffled_order(self, device: torch.device) -> torch.Tensor:
        """Gives the order of the second layer's rows in every noise floor."""
        order = np.random.default_rng(self.seed).permutation(self.rows)
        return torch.from_numpy(order).to(device)


class Request(NamedTuple):
    """Two layers to compare, by their indices in the sample."""

    a: int
    b: int
    permuted: bool = False
    """Whether the second layer's rows are shuffled, for the noise floor."""


MeasuresByPair = Mapping[Request, Sequence[str]]
"""The names of the measures to take between each two layers."""


class Outcome(NamedTuple):
    """A measure's value from a to b and from b to a, or else the reason why it has none."""

    forward: float | None
    backward: float | None
    reason: str | None = None


class Measurement(NamedTuple):
    """What came of one measure between two layers."""

    request: Request
    measure: str
    outcome: Outcome


def load_measure(name: str) -> Measure:
    """Loads the measure of this name, which may be that of its standardised form."""
    measure: Measure = MEASURES[name.removesuffix(STANDARDISED)]
    return measure


def measure_code_digest(name: str) -> str | None:
    """Gives the digest of the source that this process runs for a user's measure, or else None."""
    # The digest is taken when the module is imported.
    load_measure(name)
    return loaded_code_digest(name)


def apply_measure(name: str, pair: Pair) -> tuple[float, float]:
    """Computes a measure in both directions, on the pair as it is given.

    Raises:
        Undefined: If the measure has no value for this pair.
        InputError: If a user's measure returns anything but two numbers.
    """
    values = load_measure(name).compute(pair)
    if is_user_name(name):
        return _check_user_values(name.removesuffix(STANDARDISED), values)
    return values


def _check_user_values(name: str, values: Any) -> tuple[float, float]:
    """Turns what a user's measure returned into two finite floats."""
    try:
        forward, backward = (float(value) for value in values)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{name} must return two numbers: the similarity of x to y, and that of y to x. "
            "A symmetric measure ends in `return value, value`."
        ) from None
    if not (isfinite(forward) and isfinite(backward)):
        raise Undefined("the measure gave a value that is not finite")
    return forward, backward
