"""Control tasks, which keep a task's inputs and give them random labels.

No representation can encode such labels. So a probe's score on them shows how much the probe can
learn by itself.
"""

import numpy as np
from numpy.typing import NDArray


def permuted_labels(labels: NDArray, splits: NDArray, seed: int) -> NDArray:
    """Shuffle the labels within each split. This is the control for whole texts."""
    random = np.random.default_rng(seed)
    shuffled = labels.copy()
    for split in np.unique(splits):
        in_split = splits == split
        shuffled[in_split] = random.permutation(labels[in_split])
    return shuffled


def labels_by_type(labels: NDArray, forms: NDArray, seed: int) -> NDArray:
    """Give each word type one label, drawn from the task's labels (Hewitt and Liang 2019).

    Args:
        labels: Each example's real label.
        forms: Each example's word. Equal words get the same label.
        seed: Another seed gives other labels.
    """
    types, type_of_row = np.unique(forms, return_inverse=True)
    label_of_type = np.random.default_rng(seed).choice(labels, len(types))
    return label_of_type[type_of_row]
