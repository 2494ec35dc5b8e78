"""The public calls that compare representations.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Sequence

import pandas as pd
from numpy.typing import ArrayLike


def rsa(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """The mean correlation between matching rows of X Xᵀ and Y Yᵀ. Rows are examples."""
    return _compare_arrays("rsa", x, y, standardise)


def svcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """The mean canonical correlation of the directions that hold 99% of the variance."""
    return _compare_arrays("svcca", x, y, standardise)


def pwcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Canonical correlations, weighted by how much of `x` each accounts for. Not symmetric."""
    return _compare_arrays("pwcca", x, y, standardise)


def cka(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Linear CKA with the unbiased estimator."""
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
    """Every layer of `a` against every layer of `b`, or of `a`. Each is (layers, examples, width).

    Rows of `measure, layer_a, layer_b, value`, with these columns beside them:
    `noise_floor` is the value when one side's rows are shuffled, and `near_floor` marks a value
    under a fifth of the way from there to 1. `standardised` is the value after each neuron is
    z-scored, and `standardised_noise_floor` its floor.
    `standardise` puts the standardised form under `value` too. `noise_floor=False` leaves out the
    floors and their time.
    """
    from pipeline.analyses.similarity.notebook.comparing import similarity_frame

    return similarity_frame(a, b, measures, standardise, noise_floor)
