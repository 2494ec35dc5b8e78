"""What probing a task leaves: tables, facts for the manifest, and vectors to cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class Run(NamedTuple):
    """One probe at one layer. A baseline has no layer, and a convex probe no seed."""

    probe: str
    condition: str
    layer: int | None = None
    seed: int | None = None
    dev_score: float = np.nan
    l2: float = np.nan
    converged: bool = True


@dataclass
class Outcome:
    about: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    """`examples`, `runs`, and `predictions`, which holds every example for each run in turn."""
    views: dict[str, NDArray] = field(default_factory=dict)


def outcome_tables(
    runs: Sequence[Run], examples: pd.DataFrame, columns: dict[str, Any]
) -> dict[str, pd.DataFrame]:
    types = {"probe": "category", "condition": "category", "layer": "Int16", "seed": "Int64"}
    run_table = pd.DataFrame(runs).astype(types)
    predictions = run_table[list(types)].iloc[np.repeat(np.arange(len(runs)), len(examples))]
    predictions = predictions.reset_index(drop=True)
    predictions = predictions.assign(example=np.tile(examples["example"], len(runs)), **columns)
    return {"examples": examples, "runs": run_table, "predictions": predictions}
