"""The public call that fits an eraser.

It imports its work when it is called, so that `import layerscope` loads no torch.
"""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from pipeline.analyses.usage.compute.eraser import Eraser


def fit_eraser(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    regression: bool | None = None,
    shrinkage: bool = False,
) -> "Eraser":
    """LEACE, from (examples, width): a callable on arrays or tensors (..., width).

    After it, no linear probe of `labels` beats a constant on these rows, so give it train alone.
    `labels` has a class or a number for each example, or is one-hot. `regression` says whether
    it holds numbers, where the default of `probe` would guess wrongly.
    `shrinkage` steadies the covariance where examples are few beside the width.
    """
    from pipeline.analyses.usage.notebook.erasing import fit_eraser_to_features

    return fit_eraser_to_features(features, labels, regression, shrinkage)
