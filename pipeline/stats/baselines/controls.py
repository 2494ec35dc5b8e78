"""Control tasks: the same inputs, with labels that no representation can know."""

import numpy as np
from numpy.typing import NDArray


def permuted_labels(labels: NDArray, splits: NDArray, seed: int) -> NDArray:
    """For sentences: labels shuffled within each split."""
    random = np.random.default_rng(seed)
    shuffled = labels.copy()
    for split in np.unique(splits):
        shuffled[splits == split] = random.permutation(labels[splits == split])
    return shuffled


def labels_by_type(labels: NDArray, forms: NDArray, seed: int) -> NDArray:
    """For words: one label a word type, drawn from the task's labels (Hewitt and Liang 2019)."""
    types, type_of_row = np.unique(forms, return_inverse=True)
    return np.random.default_rng(seed).choice(labels, len(types))[type_of_row]
