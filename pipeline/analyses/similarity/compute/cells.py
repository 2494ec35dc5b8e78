"""What is asked of a grid of layers, and what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.layer import Measure
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.stored import STANDARDISED

# What a job holds of its layers at a time.
MEMORY_BYTES = 1_400_000_000


class Source(NamedTuple):
    """A layer that has not been read yet."""

    read: Callable[[], NDArray]
    width: int
    stack: int = 0
    """The same for the layers of one model and site, which are listed together."""


class Request(NamedTuple):
    a: int
    b: int
    permuted: bool = False
    """The second layer's rows are shuffled, for the noise floor."""


class Outcome(NamedTuple):
    forward: float | None
    backward: float | None
    reason: str | None = None


# A request, a measure, and what came of it.
Found = tuple[Request, str, Outcome]


@dataclass(frozen=True)
class Sample:
    """The layers to compare, over the same examples."""

    sources: list[Source]
    rows: int
    seed: int = 0

    def load(self, index: int, device: torch.device) -> torch.Tensor:
        return torch.from_numpy(self.sources[index].read()).to(device)

    def order(self, device: torch.device) -> torch.Tensor:
        return torch.from_numpy(np.random.default_rng(self.seed).permutation(self.rows)).to(device)


def measure_of(name: str) -> Measure:
    return MEASURES[name.removesuffix(STANDARDISED)]
