"""LEACE (Belrose et al. 2023): the least change that leaves a label linearly unreadable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.vectors.embedded import Embedded, record_of
from pipeline.vectors.stored import Origin

# A whitened covariance with the label below this is rounding error.
_NO_COVARIANCE = 1e-7
_ROWS_AT_ONCE = 4096
_ROUNDINGS = 8


@dataclass(frozen=True, repr=False, eq=False)
class Eraser:
    """x − (x − mean) read writeᵀ, on arrays or tensors (..., width)."""

    mean: Tensor
    read: Tensor
    write: Tensor
    """Both (width, rank)."""
    origin: Origin | None = None
    layer: int | None = None
    spares: bool = True
    """Whether, inside a model, it leaves special tokens as they are."""

    def __repr__(self) -> str:
        return f"Eraser(width={self.width}, rank={self.rank})"

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def rank(self) -> int:
        return self.read.shape[1]

    def text_only(self) -> Self:
        """A copy that spares special tokens, even if it was fitted on `cls` vectors."""
        return replace(self, spares=True)

    def to(self, device: torch.device) -> Self:
        return replace(
            self, **{name: getattr(self, name).to(device) for name in ("mean", "read", "write")}
        )

    def require(self, origin: Origin | None) -> None:
        if self.origin and origin and (cause := self.origin.other_model(origin)):
            raise InputError(f"The eraser was fitted on another model: {cause}.")

    def __call__(self, states: Any) -> Any:
        if isinstance(states, Tensor):
            return self._erased(states)
        origin, layers = record_of(states)
        self.require(origin)
        array = np.array(states)
        array = array if array.dtype.kind == "f" else array.astype(np.float64)
        erased = self._erased(torch.from_numpy(array)).numpy()
        return Embedded.of(erased, origin, layers, states.numbered) if origin and layers else erased

    def _erased(self, states: Tensor) -> Tensor:
        if states.shape[-1:] != (self.width,):
            raise InputError(
                f"The eraser takes vectors of width {self.width}, and these have the shape "
                f"{tuple(states.shape)}."
            )
        x = states.to(torch.promote_types(states.dtype, torch.float32))
        mean, read, write = (
            own.to(x.dtype).to(x.device) for own in (self.mean, self.read, self.write)
        )
        erased = x - (x - mean) @ read @ write.T
        return erased.to(states.dtype) if states.is_floating_point() else erased


class Moments:
    """The means and covariances of features and labels, gathered a block at a time in float64."""

    def __init__(self, width: int, outputs: int, rounding: float) -> None:
        """`rounding` is the relative error of the features."""
        self.width, self.count, self._rounding = width, 0, rounding
        self._mean = torch.zeros(width + outputs, dtype=torch.float64)
        self._scatter = torch.zeros(width, width + outputs, dtype=torch.float64)

    def add(self, features: NDArray, labels: NDArray) -> None:
        """(examples, width) and (examples, outputs)."""
        block = torch.from_numpy(np.hstack([features, labels], dtype=np.float64))
        mean, total = block.mean(0), self.count + len(block)
        block, shift = block - mean, mean - self._mean
        self._scatter.addmm_(block[:, : self.width].T, block)
        self._scatter.addr_(shift[: self.width], shift, alpha=self.count * len(block) / total)
        self._mean += shift * len(block) / total
        self.count = total

    def whitened(self, shrinkage: bool) -> "Whitened":
        covariance, cross = self._scatter.tensor_split([self.width], 1)
        variances, axes = torch.linalg.eigh(covariance / self.count)
        seen = variances.clamp(min=0)
        if shrinkage:
            variances = _shrunk(variances, self.count)
        # Whitening would magnify rounding, which is all there is across a layer norm's plane.
        size = variances.mean() + self._mean[: self.width].square().mean()
        floor = max(variances[-1] * self.width * np.finfo(float).eps, size * self._rounding**2)
        held = variances > floor
        spreads, seen = variances[held].sqrt(), seen[held].sqrt()
        return Whitened(self._mean[: self.width], axes[:, held], spreads, cross / self.count, seen)


def _shrunk(variances: Tensor, count: int) -> Tensor:
    """Toward their mean, by the linear rule of the concept-erasure package."""
    spread = (variances - variances.mean()).square().sum()
    if spread == 0:
        return variances
    share = (variances.sum().square() / count / spread).clamp(max=1)
    return variances.lerp(variances.mean(), share)


@dataclass(frozen=True)
class Whitened:
    """Features on the `axes` (width, rank) of their covariance, in units of their `spreads`."""

    mean: Tensor
    axes: Tensor
    spreads: Tensor
    cross: Tensor
    """Their covariance with the labels, as (width, outputs)."""
    seen: Tensor
    """The spreads before any shrinkage."""

    @cached_property
    def concept(self) -> Tensor:
        """An orthonormal basis of the whitened covariance with the labels."""
        return self._basis(self.cross)

    def eraser(self) -> Eraser:
        return self._removing(self.concept)

    def control(self, random: np.random.Generator, cross: Tensor | None = None) -> Eraser:
        """The eraser of a random label, which removes exactly as many directions as the real one.

        Args:
            random: Draws the directions of a label of pure noise.
            cross: The covariance of the features with a label that was drawn, as (width, outputs).
                If that label missed a rare class, noise makes up the rank.
        """
        rank = self.concept.shape[1]
        basis = self.concept[:, :0] if cross is None else self._basis(cross)[:, :rank]
        # A noise label's covariance with the features is Gaussian, and shaped like their own. It is
        # drawn in the model's own coordinates, since the signs of the axes are arbitrary.
        drawn = torch.from_numpy(random.normal(size=(len(self.mean), rank - basis.shape[1])))
        noise = (self.axes * self.seen / self.spreads).T @ drawn
        return self._removing(torch.linalg.qr(torch.hstack([basis, noise])).Q)

    def _basis(self, cross: Tensor) -> Tensor:
        basis, sizes, _ = torch.linalg.svd((self.axes / self.spreads).T @ cross, False)
        return torch.as_tensor(basis[:, sizes > _NO_COVARIANCE])

    def _removing(self, basis: Tensor) -> Eraser:
        return Eraser(self.mean, self.axes / self.spreads @ basis, self.axes * self.spreads @ basis)


def whiten(
    read: Callable[[slice], NDArray], labels: NDArray, regression: bool, shrinkage: bool
) -> Whitened:
    """`read(rows)` gives the features of those of `labels`, as (rows, ranges, width).

    Of an example about two ranges of words, the label is erased from each.
    """
    centred = _CentredLabels(labels, regression)
    _, ranges, width = (first := read(slice(1))).shape
    rounding = _ROUNDINGS * float(np.finfo(np.promote_types(first.dtype, np.float32)).eps)
    moments = Moments(width, ranges * centred.outputs, rounding)
    for start in range(0, len(labels), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        features, targets = read(rows), centred[rows]
        for at, place in enumerate(np.eye(ranges)):
            moments.add(features[:, at], np.kron(place, targets))
    return moments.whitened(shrinkage)


def label_covariances(
    read: Callable[[slice], NDArray], labellings: Sequence[NDArray], regression: bool
) -> list[Tensor]:
    """The `cross` that `whiten` would find for each of several labellings, in one pass.

    Args:
        read: Gives the features of some rows, as (rows, ranges, width).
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


class _CentredLabels:
    """Some rows' labels as (rows, outputs): z-scores, or one-hot classes less their shares."""

    def __init__(self, labels: NDArray, regression: bool) -> None:
        values, self._codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self._shares = counts / len(labels)
        self.outputs = 1 if regression else len(values)
        self._scores = None
        if regression:
            numbers = labels.astype(float)
            self._scores = (numbers - numbers.mean()) / (numbers.std() or 1)

    def __getitem__(self, rows: slice) -> NDArray:
        if self._scores is not None:
            return np.asarray(self._scores[rows, None])
        return np.asarray((self._codes[rows, None] == range(self.outputs)) - self._shares)


def rank_doubts(rank: int, width: int) -> list[str]:
    if 2 * rank < width:
        return []
    return [f"Erasing takes {rank} of {width} directions, and so much else besides the label."]
