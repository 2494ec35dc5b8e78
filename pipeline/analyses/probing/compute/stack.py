"""Some layers' features on the device, prepared once for every probe and condition.

A `Stack` reads the vectors of train, dev and test, and gives them on whichever `Basis` a kind of
probe asks for. Test rows take no part in any mean, spread or axis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Weights
from pipeline.runtime.cores import unlocked_cached_property
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import content_key
from pipeline.vectors.source import Vectors

# A feature whose spread is this small a part of its mean is a constant with rounding error.
_CONSTANT_SPREAD = 1e-6


def standardise_in_place(x: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """Turn `x` into (x − mean) / spread, and return it. A feature without spread becomes zero."""
    return x.sub_(mean).mul_(torch.where(spread > 0, 1 / spread, 0))


class Prepared(NamedTuple):
    """Features on one basis, and the way there from the model's units."""

    features: Splits[Tensor]
    """Each as (layers, rows, width)."""
    mean: Tensor
    spread: Tensor
    """Both as (layers, 1, width). They standardise the model's vectors."""
    axes: Tensor | None = None
    """The rotation that follows, as (layers, width, axes). The last axis is for the constant."""
    variances: Tensor | None = None
    """The mean square along each of those axes, as (layers, axes)."""

    def unrotate(self, weights: Weights, layers: slice) -> Weights:
        """Convert the probes of these layers, so that they read features that are not rotated."""
        if self.axes is None:
            return weights
        head = weights["head"]
        constant_weight = head[..., -1:]
        return {
            "head": head @ self.axes[layers, None].mT,
            "head_bias": weights["head_bias"] + constant_weight,
        }


class Stack:
    """The features of some layers, for one division of the rows into train, dev and test.

    Args:
        vectors: Where the features are read from.
        layers: Which of its layers to read.
        rows: The row numbers of each split.
        standardise: Whether the protocol's basis is standardised, or raw.
        device: Where the features go.
        emphasis: The spread that standardising gives each feature, if not 1, as (width,).
        with_dev: Whether probes are fitted to dev too, so that it shares in the scale and axes.

    Attributes:
        raw: The features (layers, rows, width), until `on_basis` standardises them in place.
        digest: Stands for the features and all that shapes them, in cache keys.
    """

    def __init__(
        self,
        vectors: Vectors,
        layers: Sequence[int],
        rows: Splits[NDArray],
        standardise: bool,
        device: torch.device,
        emphasis: NDArray | None = None,
        with_dev: bool = False,
    ) -> None:
        self._standardise = standardise
        self._emphasis = emphasis
        self._with_dev = with_dev
        sizes = [len(split) for split in rows]
        self.raw = Splits(
            *(torch.empty(len(layers), size, vectors.width, device=device) for size in sizes)
        )
        self.digest = content_key(sizes, standardise, emphasis, with_dev, device.type)
        all_rows = np.concatenate(rows)
        for layer_index, layer in enumerate(layers):
            layer_vectors = vectors.read(layer, all_rows)
            self.digest = content_key(self.digest, layer_vectors)
            by_split = torch.from_numpy(layer_vectors).split(sizes)
            for stacked, split in zip(self.raw, by_split, strict=True):
                stacked[layer_index] = split

    def on_basis(self, basis: Basis) -> Prepared:
        """Return the features on this basis."""
        if basis is Basis.PRINCIPAL:
            return self._principal
        protocol = self._protocol
        if basis is Basis.MODEL:
            centred = Splits(*(split * protocol.spread for split in protocol.features))
            return Prepared(centred, protocol.mean, (protocol.spread > 0).float())
        return protocol

    @unlocked_cached_property
    def _protocol(self) -> Prepared:
        """The features on the protocol's basis."""
        if self._standardise:
            return self._standardise_splits(self.raw, self._emphasis)
        mean = torch.zeros_like(self.raw.train[:, :1])
        return Prepared(self.raw, mean, torch.ones_like(mean))

    @unlocked_cached_property
    def _principal(self) -> Prepared:
        """The standardised features on their principal axes, followed by a constant one."""
        standard = self._protocol
        if not self._standardise:
            copies = Splits(*(split.clone() for split in standard.features))
            standard = self._standardise_splits(copies)
        axes = _principal_axes(self._fitted_rows(standard.features))
        axes = torch.nn.functional.pad(axes, (0, 1))
        rotated = Splits(*(split @ axes for split in standard.features))
        for split in rotated:
            split[..., -1] = 1
        fitted = self._fitted_rows(rotated)
        variances = torch.linalg.vector_norm(fitted, dim=1).square() / fitted.shape[1]
        return standard._replace(features=rotated, axes=axes, variances=variances)

    def _fitted_rows(self, features: Splits[Tensor]) -> Tensor:
        """Return the rows that probes are fitted to."""
        if self._with_dev:
            return torch.cat([features.train, features.dev], 1)
        return features.train

    def _standardise_splits(
        self, features: Splits[Tensor], emphasis: NDArray | None = None
    ) -> Prepared:
        """Standardise every split in place, by the rows that probes are fitted to."""
        fitted = self._fitted_rows(features)
        spread, mean = torch.std_mean(fitted, dim=1, keepdim=True, correction=0)
        spread = torch.where(spread > _CONSTANT_SPREAD * mean.abs(), spread, 0)
        if emphasis is not None:
            spread /= torch.from_numpy(emphasis).to(spread)
        for split in features:
            standardise_in_place(split, mean, spread)
        return Prepared(features, mean, spread)


def _principal_axes(x: Tensor) -> Tensor:
    """Return the principal axes (layers, width, axes) of centred features (layers, rows, width)."""
    _, rows, width = x.shape
    if rows >= width / 2:
        return _scatter_eigenvectors(x)
    # A few rows span few dimensions, in which the decomposition is much cheaper.
    span: Tensor = torch.linalg.qr(x.mT.cpu()).Q.to(x.device)
    return span @ _scatter_eigenvectors(x @ span)


def _scatter_eigenvectors(x: Tensor) -> Tensor:
    """Return the eigenvectors of xᵀx for each layer, as columns."""
    scatter = x.mT @ x
    if scatter.is_mps:
        # MPS has no eigh.
        scatter = scatter.cpu()
    eigenvectors: Tensor = torch.linalg.eigh(scatter).eigenvectors
    return eigenvectors.to(x.device)
