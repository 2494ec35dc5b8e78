"""Some layers' features on the device, prepared once for every probe and condition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Weights
from pipeline.runtime.cores import cached
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import content_key
from pipeline.vectors.source import Vectors

# A feature whose spread is this small a part of its size is a constant with rounding error.
_CONSTANT = 1e-6


def standardised(x: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """In place. A feature without spread becomes zero."""
    return x.sub_(mean).mul_(torch.where(spread > 0, 1 / spread, 0))


class Prepared(NamedTuple):
    """Features (layers, rows, width) on one basis, and the way there from the model's units."""

    features: Splits[Tensor]
    mean: Tensor
    spread: Tensor
    axes: Tensor | None = None
    variances: Tensor | None = None

    def off_axes(self, weights: Weights, part: slice) -> Weights:
        """The probes of these layers, as they would read the features before any rotation."""
        if self.axes is None:
            return weights
        head, bias = weights["head"], weights["head_bias"]
        return {"head": head @ self.axes[part, None].mT, "head_bias": bias + head[..., -1:]}


def _fitted_rows(features: Splits[Tensor], with_dev: bool) -> Tensor:
    return torch.cat([features.train, features.dev], 1) if with_dev else features.train


def _standardised(
    features: Splits[Tensor], with_dev: bool, emphasis: NDArray | None = None
) -> Prepared:
    """In place, by the mean and spread of train, or of train and dev."""
    fitted = _fitted_rows(features, with_dev)
    spread, mean = torch.std_mean(fitted, dim=1, keepdim=True, correction=0)
    spread = torch.where(spread > _CONSTANT * mean.abs(), spread, 0)
    if emphasis is not None:
        spread /= torch.from_numpy(emphasis).to(spread)
    for part in features:
        standardised(part, mean, spread)
    return Prepared(features, mean, spread)


class Stack:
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
        """`emphasis` is the spread that standardising gives each feature, if not 1.

        `with_dev` says that probes are fitted to dev too, so that it shares in the scale and axes.
        """
        self._with_dev = with_dev
        self.raw = Splits(
            *(torch.empty(len(layers), len(part), vectors.width, device=device) for part in rows)
        )
        """Until `on` is first called, which may standardise them in place."""
        self._is_raw, self._emphasis = not standardise, emphasis
        everything, sizes = np.concatenate(rows), [len(part) for part in rows]
        self.digest = content_key(sizes, standardise, emphasis, with_dev, device.type)
        for at, layer in enumerate(layers):
            self.digest = content_key(self.digest, read := vectors.read(layer, everything))
            for stacked, part in zip(self.raw, torch.from_numpy(read).split(sizes), strict=True):
                stacked[at] = part

    @cached
    def _base(self) -> Prepared:
        if not self._is_raw:
            return _standardised(self.raw, self._with_dev, self._emphasis)
        mean = torch.zeros_like(self.raw.train[:, :1])
        return Prepared(self.raw, mean, torch.ones_like(mean))

    def on(self, basis: Basis) -> Prepared:
        if basis is Basis.PRINCIPAL:
            return self._principal
        if basis is Basis.MODEL:
            features, mean, spread = self._base.features, self._base.mean, self._base.spread
            centred = Splits(*(part * spread for part in features))
            return Prepared(centred, mean, (spread > 0).float())
        return self._base

    @cached
    def _principal(self) -> Prepared:
        base = self._base
        if self._is_raw:
            base = _standardised(Splits(*(part.clone() for part in base.features)), self._with_dev)
        train = _fitted_rows(base.features, self._with_dev)
        span = None
        if train.shape[1] < train.shape[2] / 2:
            span = torch.linalg.qr(train.mT.cpu()).Q.to(train.device)
        reduced = train if span is None else train @ span
        scatter = reduced.mT @ reduced
        # MPS has no eigh.
        principal = torch.linalg.eigh(scatter.cpu() if scatter.is_mps else scatter).eigenvectors
        principal = principal.to(train.device)
        axes = torch.nn.functional.pad(principal if span is None else span @ principal, (0, 1))
        rotated = Splits(*(part @ axes for part in base.features))
        for part in rotated:
            part[..., -1] = 1
        fitted = _fitted_rows(rotated, self._with_dev)
        variances = torch.linalg.vector_norm(fitted, dim=1).square() / train.shape[1]
        return base._replace(features=rotated, axes=axes, variances=variances)
