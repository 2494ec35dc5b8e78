"""A task's test predictions, as probing and fine-tuning store them."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.store.results import Results

_RUN_TYPES = {"probe": "category", "condition": "category", "layer": "Int16", "seed": "Int64"}


class Run(NamedTuple):
    """One probe at one layer. A baseline has no layer, and a convex probe no seed."""

    probe: str
    condition: str
    layer: int | None = None
    seed: int | None = None
    dev_score: float = nan
    l2: float = nan
    converged: bool = True


class Predictions(NamedTuple):
    examples: pd.DataFrame
    runs: pd.DataFrame
    predictions: pd.DataFrame
    """Every example for each run in turn."""

    @classmethod
    def of(
        cls, runs: Sequence[Run], examples: pd.DataFrame, columns: Mapping[str, ArrayLike]
    ) -> Self:
        """`columns` are those of `predictions` that hold the answers."""
        run_table = pd.DataFrame(runs).astype(_RUN_TYPES)
        each_run = np.repeat(np.arange(len(runs)), len(examples))
        predictions = run_table[list(_RUN_TYPES)].iloc[each_run].reset_index(drop=True)
        predictions = predictions.assign(example=np.tile(examples["example"], len(runs)), **columns)
        return cls(examples, run_table, predictions)

    @classmethod
    def read(cls, results: Results, prefix: str) -> Self:
        return cls(*(results.table(f"{prefix}_{name}") for name in cls._fields))

    def named(self, prefix: str) -> dict[str, pd.DataFrame]:
        return {f"{prefix}_{name}": table for name, table in self._asdict().items()}
