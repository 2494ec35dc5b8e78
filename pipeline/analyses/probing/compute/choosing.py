"""Choosing a task's layer by held-out loss, and the metric in which the task is judged."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.stats.splitting.vetting import is_skewed

# AUROC keeps a number for each class, example and probe.
MAX_RANKED_CLASSES = 100
# With more classes than this, skewed labels are judged by macro-F1.
_MAX_AUTO_AUROC_CLASSES = 20
_DRAWS = 200


def suited_metric(asked: str, labels: NDArray, classes: int | None) -> str:
    """Choose the metric of a task's findings. `asked` is `probe.metric`."""
    if not classes:
        return "r2"
    if asked != "auto":
        return asked
    if not is_skewed(labels):
        return "accuracy"
    # On a weak signal every layer answers the commonest class, which only AUROC sees through.
    return "auroc" if classes <= _MAX_AUTO_AUROC_CLASSES else "macro_f1"


def require_rankable(classes: int) -> None:
    """Refuse more classes than AUROC has room for."""
    if classes > MAX_RANKED_CLASSES:
        raise InputError(
            f"AUROC takes at most {MAX_RANKED_CLASSES} classes, not {classes:,}. Use macro_f1."
        )


def choice_shares(losses: NDArray, groups: NDArray) -> NDArray:
    """Estimate how often each layer would be chosen, were the held-out rows drawn again.

    Args:
        losses: Held-out losses, as (layers, rows).
        groups: Each of those rows' group. Groups are drawn whole.

    Returns:
        Shares that sum to 1, as (layers,).
    """
    group_numbers, names = pd.factorize(groups)
    group_losses = np.stack([np.bincount(group_numbers, weights=row) for row in losses])
    random = np.random.default_rng(0)
    wins = np.zeros(len(losses))
    for _ in range(_DRAWS):
        drawn = random.integers(len(names), size=len(names))
        layer_losses = group_losses @ np.bincount(drawn, minlength=len(names))
        wins[layer_losses.argmin()] += 1
    return wins / _DRAWS
