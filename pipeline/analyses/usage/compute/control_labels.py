"""Random labels that rows share as much as they share the real label.

Suppose that all occurrences of a word type have the same label. Then erasing the label removes part
of what tells words apart, and harms the model whatever the label means. A fair control must do the
same harm, so its random label is also drawn once for each word type. The same goes for a label that
the rows of one sentence, or of one document, tend to share.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The columns whose rows may share a label, and what the report calls one of their values.
_UNITS = {"form": "word type", "sentence": "sentence", "group": "document or group"}
# A unit that explains a smaller share of the labels' variance is taken for noise.
_MIN_EXPLAINED = 0.02


@dataclass(frozen=True)
class LabelStructure:
    """Which rows share a label, and to what degree."""

    unit: str
    """What those rows have in common, such as "word type"."""
    unit_of_row: NDArray
    """The number of each row's unit, counted from 0."""
    correlation: float
    """The correlation between the labels of two rows of one unit. It is 1 if they always agree."""

    @classmethod
    def of(cls, examples: pd.DataFrame, regression: bool) -> Self | None:
        """Find the unit that explains most of the labels of `examples`, if any does."""
        labels = examples["label"].to_numpy()
        best = None
        most_explained = _MIN_EXPLAINED
        for column, unit in _UNITS.items():
            if column not in examples:
                continue
            names = examples[column].str.casefold() if column == "form" else examples[column]
            unit_of_row, units = pd.factorize(names, use_na_sentinel=False)
            repeats = len(labels) - len(units)
            if not repeats:
                continue
            correlation = _intraclass_correlation(labels, unit_of_row, regression)
            explained = correlation * repeats / len(labels)
            if explained > most_explained:
                best = cls(unit, unit_of_row, correlation)
                most_explained = explained
        return best

    def draw(self, labels: NDArray, random: np.random.Generator) -> NDArray:
        """Draw a label for each row, from the distribution of `labels` and with this structure."""
        unit_labels = random.choice(labels, self.unit_of_row.max() + 1)
        # Two rows correlate only if both follow their unit, so each does with the square root.
        follows_unit = random.random(len(labels)) < np.sqrt(self.correlation)
        return np.where(follows_unit, unit_labels[self.unit_of_row], random.permutation(labels))


def _intraclass_correlation(labels: NDArray, unit_of_row: NDArray, regression: bool) -> float:
    """Compute 1 − (variance within units) / (total variance). Classes count as one-hot vectors."""
    unit_count = unit_of_row.max() + 1
    within = _sum_of_squares(labels, unit_of_row, regression) / (len(labels) - unit_count)
    total = _sum_of_squares(labels, np.zeros_like(unit_of_row), regression) / (len(labels) - 1)
    return float(1 - within / total) if total > 0 else 0.0


def _sum_of_squares(labels: NDArray, unit_of_row: NDArray, regression: bool) -> float:
    """Sum the squared distances of the labels from the means of their units."""
    unit_sizes = np.bincount(unit_of_row)
    if regression:
        values = labels.astype(float)
        means = np.bincount(unit_of_row, values) / unit_sizes
        return float(np.square(values - means[unit_of_row]).sum())
    # For one-hot vectors, a unit of n rows with the class counts c has the sum n − Σc²/n.
    counts = pd.DataFrame({"unit": unit_of_row, "label": labels}).value_counts()
    unit_of_count = counts.index.get_level_values("unit")
    return float(len(labels) - (counts.to_numpy() ** 2 / unit_sizes[unit_of_count]).sum())
