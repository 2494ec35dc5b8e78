"""Fitting LEACE (Belrose et al. 2023): the least change that leaves a label linearly unreadable.

No linear probe can read a label from features that have no covariance with it. LEACE whitens the
features, projects out the directions that covary with the label, and undoes the whitening. The
moments are gathered a block of rows at a time, so the features never have to fit in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.usage.compute.eraser import Eraser

# A whitened covariance with the label below this is rounding error.
_MIN_COVARIANCE = 1e-7
_ROWS_AT_ONCE = 4096
# The relative error of a feature is taken to be this many times the epsilon of its type.
_ROUNDING_EPSILONS = 8


@dataclass(frozen=True)
class Whitened:
    """The whitening of some features, and their covariance with a label.

    Attributes:
        mean: The mean of the features, as (width,).
        axes: The principal axes along which they vary, as (width, axes).
        spreads: The standard deviation along each axis, after any shrinkage.
        cross_covariance: The covariance of the features with the label, as (width, outputs).
        unshrunk_spreads: The standard deviation along each axis, as it was measured.
    """

    mean: Tensor
    axes: Tensor
    spreads: Tensor
    cross_covariance: Tensor
    unshrunk_spreads: Tensor

    @cached_property
    def concept_basis(self) -> Tensor:
        """An orthonormal basis of the whitened covariance with the label, as (axes, rank)."""
        return self._whitened_basis(self.cross_covariance)

    def eraser(self) -> Eraser:
        """Make the eraser of the label."""
        return self._eraser_of(self.concept_basis)

    def control(
        self, random: np.random.Generator, cross_covariance: Tensor | None = None
    ) -> Eraser:
        """Make the eraser of a random label. It removes as many directions as the real eraser.

        Args:
            random: Draws the directions of a label of pure noise.
            cross_covariance: The covariance of the features with a label that was drawn, as
                (width, outputs). If that label missed a rare class, noise makes up the rank.
                Without it, all directions are noise.
        """
        rank = self.concept_basis.shape[1]
        if cross_covariance is None:
            basis = self.concept_basis[:, :0]
        else:
            basis = self._whitened_basis(cross_covariance)[:, :rank]
        # A noise label's covariance with the features is Gaussian, and shaped like their own. It is
        # drawn in the model's own coordinates, since the signs of the axes are arbitrary.
        gaussian = torch.from_numpy(random.normal(size=(len(self.mean), rank - basis.shape[1])))
        noise = (self.axes * self.unshrunk_spreads / self.spreads).T @ gaussian
        return self._eraser_of(torch.linalg.qr(torch.hstack([basis, noise])).Q)

    def _whitened_basis(self, cross_covariance: Tensor) -> Tensor:
        """Whiten a covariance (width, outputs), and return a basis of its columns (axes, rank)."""
        whitened = (self.axes / self.spreads).T @ cross_covariance
        basis, singular_values, _ = torch.linalg.svd(whitened, full_matrices=False)
        return torch.as_tensor(basis[:, singular_values > _MIN_COVARIANCE])

    def _eraser_of(self, basis: Tensor) -> Eraser:
        """Make the eraser that projects out an orthonormal `basis` of the whitened space."""
        read = self.axes / self.spreads @ basis
        write = self.axes * self.spreads @ basis
        return Eraser(self.mean, read, write)


def whiten(
    read: Callable[[slice], NDArray], labels: NDArray, regression: bool, shrinkage: bool
) -> Whitened:
    """Find the whitening of some features and their covariance with a label, in one pass.

    Args:
        read: Gives the features of a slice of the rows, as (rows, ranges, width). If an example is
            about two ranges of words, the label is erased from each.
        labels: A label for every row.
        regression: Whether the labels are values, and not classes.
        shrinkage: Whether to shrink the variances toward their mean, which suits new rows better.
    """
    centred_labels = _CentredLabels(labels, regression)
    first_row = read(slice(1))
    _, ranges, width = first_row.shape
    epsilon = float(np.finfo(np.promote_types(first_row.dtype, np.float32)).eps)
    moments = _Moments(width, ranges * centred_labels.outputs, _ROUNDING_EPSILONS * epsilon)
    for start in range(0, len(labels), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        features = read(rows)
        targets = centred_labels[rows]
        # Each range gets its own columns of labels, and has zeros in those of the other range.
        for index, one_hot in enumerate(np.eye(ranges)):
            moments.add(features[:, index], np.kron(one_hot, targets))
    return moments.whiten(shrinkage)


def label_covariances(
    read: Callable[[slice], NDArray], labellings: Sequence[NDArray], regression: bool
) -> list[Tensor]:
    """Compute the `cross_covariance` that `whiten` would find for each labelling, in one pass.

    Args:
        read: Gives the features of a slice of the rows, as (rows, ranges, width).
        labellings: Each has a label for every row.
        regression: Whether the labels are values, and not classes.
    """
    centred = [_CentredLabels(labels, regression) for labels in labellings]
    count = len(labellings[0])
    _, ranges, width = read(slice(1)).shape
    sums = [torch.zeros(width, ranges, labels.outputs, dtype=torch.float64) for labels in centred]
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        features = torch.from_numpy(read(rows)).double()
        for total, labels in zip(sums, centred, strict=True):
            total += torch.einsum("nrw,no->wro", features, torch.from_numpy(labels[rows]))
    return [total.flatten(1) / (count * ranges) for total in sums]


def rank_warnings(rank: int, width: int) -> list[str]:
    """Warn if an eraser removes half of all directions, or more."""
    if 2 * rank < width:
        return []
    return [f"Erasing takes {rank} of {width} directions, and so much else besides the label."]


class _Moments:
    """The means and covariances of features and labels, gathered a block at a time in float64.

    Args:
        width: The number of features.
        outputs: The number of columns of the labels.
        relative_error: How far rounding may have moved a feature, relative to its size.
    """

    def __init__(self, width: int, outputs: int, relative_error: float) -> None:
        self.width = width
        self.count = 0
        self._relative_error = relative_error
        # In both, the columns of the labels follow those of the features.
        self._mean = torch.zeros(width + outputs, dtype=torch.float64)
        self._scatter = torch.zeros(width, width + outputs, dtype=torch.float64)

    def add(self, features: NDArray, labels: NDArray) -> None:
        """Add a block of features (rows, width) and their labels (rows, outputs)."""
        block = torch.from_numpy(np.hstack([features, labels], dtype=np.float64))
        total = self.count + len(block)
        block_mean = block.mean(0)
        block = block - block_mean
        shift = block_mean - self._mean
        # The scatter grows by the block's own, and by a term for the distance between the means.
        self._scatter.addmm_(block[:, : self.width].T, block)
        self._scatter.addr_(shift[: self.width], shift, alpha=self.count * len(block) / total)
        self._mean += shift * len(block) / total
        self.count = total

    def whiten(self, shrinkage: bool) -> Whitened:
        """Find the principal axes, without those along which there is only rounding error."""
        mean = self._mean[: self.width]
        feature_scatter, cross_scatter = self._scatter.tensor_split([self.width], 1)
        variances, axes = torch.linalg.eigh(feature_scatter / self.count)
        unshrunk_variances = variances.clamp(min=0)
        if shrinkage:
            variances = _shrink_variances(variances, self.count)

        # The outputs of a layer norm lie in a plane. Across it there is only rounding error, which
        # whitening would magnify. Both the eigensolver and the features themselves have some.
        solver_error = variances[-1] * self.width * np.finfo(float).eps
        mean_square = variances.mean() + mean.square().mean()
        feature_error = mean_square * self._relative_error**2
        varies = variances > max(solver_error, feature_error)
        return Whitened(
            mean=mean,
            axes=axes[:, varies],
            spreads=variances[varies].sqrt(),
            cross_covariance=cross_scatter / self.count,
            unshrunk_spreads=unshrunk_variances[varies].sqrt(),
        )


def _shrink_variances(variances: Tensor, count: int) -> Tensor:
    """Shrink eigenvalues toward their mean, by the linear rule of the concept-erasure package."""
    dispersion = (variances - variances.mean()).square().sum()
    if dispersion == 0:
        return variances
    intensity = (variances.sum().square() / count / dispersion).clamp(max=1)
    return variances.lerp(variances.mean(), intensity)


class _CentredLabels:
    """Labels with a mean of zero: z-scores, or one-hot classes less the classes' shares.

    A slice of rows gives (rows, outputs). One-hot vectors are made only for that slice.
    """

    def __init__(self, labels: NDArray, regression: bool) -> None:
        classes, self._codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self._shares = counts / len(labels)
        self.outputs = 1 if regression else len(classes)
        self._z_scores = None
        if regression:
            values = labels.astype(float)
            self._z_scores = (values - values.mean()) / (values.std() or 1)

    def __getitem__(self, rows: slice) -> NDArray:
        if self._z_scores is not None:
            return np.asarray(self._z_scores[rows, None])
        one_hot = self._codes[rows, None] == np.arange(self.outputs)
        return np.asarray(one_hot - self._shares)
