"""Random labels that are shared among rows as much as the real label is.

The eraser of a label that each word type keeps removes part of what tells words apart, and harms
the model whatever the label means. A fair control must do that too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The columns whose rows may share a label, and what a reader calls one of their values.
_UNITS = {"form": "word type", "sentence": "sentence", "group": "document or group"}
# A unit that explains less of the labels' variance is taken for noise.
_LEAST_EXPLAINED = 0.02


@dataclass(frozen=True)
class LabelStructure:
    """Which rows share a label, and how far."""

    unit: str
    """Such as "word type"."""
    unit_of_row: NDArray
    correlation: float
    """Between the labels of two rows of one unit. It is 1 if they always agree."""

    @classmethod
    def of(cls, examples: pd.DataFrame, regression: bool) -> Self | None:
        """Find the unit that explains most of the labels of `examples`, if any does."""
        labels = examples["label"].to_numpy()
        best = None
        most_explained = _LEAST_EXPLAINED
        for column, unit in _UNITS.items():
            if column not in examples:
                continue
            names = examples[column].str.casefold() if column == "form" else examples[column]
            unit_of_row, units = pd.factorize(names, use_na_sentinel=False)
            repeats = len(labels) - len(units)
            correlation = _intraclass_correlation(labels, unit_of_row, regression) if repeats else 0
            explained = correlation * repeats / len(labels)
            if explained > most_explained:
                best = cls(unit, unit_of_row, correlation)
                most_explained = explained
        return best

    def draw(self, labels: NDArray, random: np.random.Generator) -> NDArray:
        """One random label a row, from the distribution of `labels` and with this structure."""
        of_units = random.choice(labels, self.unit_of_row.max() + 1)[self.unit_of_row]
        # Two rows go together when both follow their unit, hence the root.
        follows_unit = random.random(len(labels)) < np.sqrt(self.correlation)
        return np.where(follows_unit, of_units, random.permutation(labels))


def _intraclass_correlation(labels: NDArray, unit_of_row: NDArray, regression: bool) -> float:
    """One less the variance within units over the whole variance. Classes count as one-hot."""
    units = unit_of_row.max() + 1
    within = _scatter(labels, unit_of_row, regression) / (len(labels) - units)
    whole = _scatter(labels, np.zeros_like(unit_of_row), regression) / (len(labels) - 1)
    return float(1 - within / whole) if whole > 0 else 0.0


def _scatter(labels: NDArray, unit_of_row: NDArray, regression: bool) -> float:
    """The sum of the squared distances of the labels from the means of their units."""
    sizes = np.bincount(unit_of_row)
    if regression:
        values = labels.astype(float)
        means = np.bincount(unit_of_row, values) / sizes
        return float(np.square(values - means[unit_of_row]).sum())
    cells = pd.DataFrame({"unit": unit_of_row, "label": labels}).value_counts()
    cell_units = cells.index.get_level_values("unit")
    return float(len(labels) - (cells.to_numpy() ** 2 / sizes[cell_units]).sum())
