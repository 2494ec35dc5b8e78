"""The public calls that compare representations.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Sequence

import pandas as pd
from numpy.typing import ArrayLike


def rsa(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Sarti's (2020) RSA: the mean Pearson correlation between matching rows of X Xᵀ and Y Yᵀ.

    `x` and `y` are (examples, width). `standardise` z-scores each neuron first.
    """
    return _compare_arrays("rsa", x, y, standardise)


def svcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """The mean canonical correlation of the directions that hold 99% of the variance.

    `x` and `y` are (examples, width). `standardise` z-scores each neuron first.
    """
    return _compare_arrays("svcca", x, y, standardise)


def pwcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Canonical correlations, weighted by how much of `x` each accounts for. Not symmetric.

    `x` and `y` are (examples, width). `standardise` z-scores each neuron first.
    """
    return _compare_arrays("pwcca", x, y, standardise)


def cka(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Linear CKA with the unbiased estimator.

    `x` and `y` are (examples, width). `standardise` z-scores each neuron first.
    """
    return _compare_arrays("cka", x, y, standardise)


def _compare_arrays(measure: str, x: ArrayLike, y: ArrayLike, standardise: bool) -> float:
    """Takes one measure between two arrays (examples, width)."""
    from pipeline.analyses.similarity.notebook import comparing

    return comparing.similarity(measure, x, y, standardise)


def similarity(
    a: ArrayLike,
    b: ArrayLike | None = None,
    measures: str | Sequence[str] = ("rsa", "svcca", "pwcca", "cka"),
    standardise: bool = False,
    *,
    noise_floor: bool = True,
) -> pd.DataFrame:
    """Compares every layer of `a` with every layer of `b`.

    Args:
        a: Vectors, as (layers, examples, width).
        b: Vectors of the same examples. If it is None, `a` is compared with itself.
        measures: The measures to take.
        standardise: Whether `value` too is taken after each neuron is z-scored.
        noise_floor: False skips computing the floors.

    Returns:
        Rows of `measure, layer_a, layer_b, value`. `noise_floor` is the value when one side's rows
        are shuffled, and `near_floor` is true if value < floor + 0.2 (1 − floor). `standardised`
        is the value on z-scored neurons, and `standardised_noise_floor` is its floor.
    """
    from pipeline.analyses.similarity.notebook.comparing import similarity_frame

    return similarity_frame(a, b, measures, standardise, noise_floor)
