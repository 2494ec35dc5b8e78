"""One task through every probe, layer, seed and check."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.probes.adam import fit_adam
from pipeline.probes.code_length import online_code_length
from pipeline.probes.data import Fit, Splits, Targets, standardise
from pipeline.probes.linear import Rotated, fit_linear
from pipeline.probes.network import ProbeStack
from pipeline.probes.settings import ProbeSettings

# Stacking pays until the stack outgrows the processor's cache, or the GPU's memory.
_STACK_FLOATS = {"cpu": 64_000_000, "other": 400_000_000}
_NETWORK_WEIGHTS = {"cpu": 1_000_000, "other": 100_000_000}


@dataclass(frozen=True)
class LayerSource:
    """`read(layer, rows)` gives float32 vectors, so that only the layers at work are in memory."""

    read: Callable[[int, NDArray], NDArray]
    layers: int
    width: int


@dataclass
class TaskResult:
    rows: NDArray
    """The examples that were tested, in the order of the fits' last axis."""
    fits: dict[tuple[str, str], Fit]
    """By probe and condition."""
    code_length: NDArray | None = None
    uniform_code_length: float = 0
    views: dict[str, NDArray] = field(default_factory=dict)
    """Test vectors to cluster: plain, through the trained MLP, and through an untrained one."""


def probe_names(settings: ProbeSettings) -> dict[str, bool]:
    """Each probe, and whether it has the MLP block."""
    plain, mlp = (
        ("hidden_head", "mlp_hidden_head") if settings.adam.head_width else ("linear", "mlp")
    )
    return {plain: False, mlp: True} if settings.mlp else {plain: False}


def is_convex(settings: ProbeSettings, mlp: bool) -> bool:
    return settings.protocol == "default" and not mlp and not settings.adam.head_width


def run_task(
    source: LayerSource,
    labels: dict[str, NDArray],
    classes: int | None,
    rounds: list[Splits[NDArray]],
    settings: ProbeSettings,
    device: torch.device,
    control_mlp: bool = True,
) -> TaskResult:
    """`labels` holds class numbers or values by condition: `task`, and perhaps `control`."""
    with _denormals_flushed():
        results = [
            _run_round(source, labels, classes, rows, settings, device, control_mlp)
            for rows in rounds
        ]
    if len(results) == 1:
        return results[0]
    fits = {}
    for key in results[0].fits:
        parts = [result.fits[key] for result in results]
        fits[key] = Fit(
            np.concatenate([part.predicted for part in parts], -1),
            np.concatenate([part.bits for part in parts], -1),
            np.mean([part.dev_score for part in parts], 0),
            np.median([part.l2 for part in parts], 0),
            np.all([part.converged for part in parts], 0),
        )
    lengths = [result.code_length for result in results if result.code_length is not None]
    return TaskResult(
        np.concatenate([result.rows for result in results]),
        fits,
        np.mean(lengths, 0) if lengths else None,
        float(np.mean([result.uniform_code_length for result in results])),
        # Each fold has an MLP of its own, so only one fold's vectors share a space.
        results[0].views,
    )


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Weights that decay toward zero would otherwise slow the processor many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _run_round(
    source: LayerSource,
    labels: dict[str, NDArray],
    classes: int | None,
    rows: Splits[NDArray],
    settings: ProbeSettings,
    device: torch.device,
    control_mlp: bool = True,
) -> TaskResult:
    train_values = labels["task"][rows.train]
    centre, scale = (0, 1) if classes else (train_values.mean(), train_values.std() or 1)
    dtype = torch.long if classes else torch.float32
    targets = {
        condition: Targets(
            Splits(
                *(
                    torch.as_tensor((values[part] - centre) / scale).to(dtype).to(device)
                    for part in rows
                )
            ),
            classes,
        )
        for condition, values in labels.items()
    }
    floats = sum(map(len, rows)) * (source.width + 4 * (classes or 1))
    per_stack = max(1, _STACK_FLOATS.get(device.type, _STACK_FLOATS["other"]) // floats)
    if settings.protocol == "default" and device.type == "cpu":
        # L-BFGS reads its features twice an iteration, and waits for the slowest layer.
        per_stack = max(1, per_stack // 4)

    result = TaskResult(rows.test, {})
    fits: dict[tuple[str, str], list[Fit]] = defaultdict(list)
    lengths = []
    for first in range(0, source.layers, per_stack):
        layers = range(first, min(first + per_stack, source.layers))
        stack = _Stack(source, layers, rows, settings, device)
        for name, mlp in probe_names(settings).items():
            for condition, target in targets.items():
                if mlp and condition == "control" and not control_mlp:
                    continue
                views = (
                    result.views if mlp and condition == "task" and settings.clustering else None
                )
                fits[name, condition].append(stack.fit(target, mlp, views))
        if settings.code_length and classes:
            lengths.append(stack.code_length(targets["task"]))
        del stack
    for key, parts in fits.items():
        fit = result.fits[key] = Fit.over_layers(parts)
        if not classes:
            fit.predicted = fit.predicted.astype(np.float64) * scale + centre
    if lengths and classes:
        result.code_length = np.concatenate(lengths)
        result.uniform_code_length = len(rows.train) * np.log2(classes)
    return result


class _Stack:
    """Some layers' features on the device, prepared once for every probe and condition."""

    def __init__(
        self,
        source: LayerSource,
        layers: range,
        rows: Splits[NDArray],
        settings: ProbeSettings,
        device: torch.device,
    ) -> None:
        self.layers, self.settings, self.device = layers, settings, device
        self.cluster_layer = settings.cluster_layer % source.layers
        self.features = Splits(
            *(torch.empty(len(layers), len(r), source.width, device=device) for r in rows)
        )
        everything = np.concatenate(rows)
        for at, layer in enumerate(layers):
            parts = torch.from_numpy(source.read(layer, everything)).split([len(r) for r in rows])
            for stacked, part in zip(self.features, parts, strict=True):
                stacked[at] = part
        self.mean = torch.zeros(len(layers), 1, 1, device=device)
        self.spread = torch.ones_like(self.mean)
        if settings.protocol == "default":
            self.mean, self.spread = standardise(self.features)

    @cached_property
    def rotated(self) -> Rotated:
        return Rotated.of(self.features)

    def fit(self, targets: Targets, mlp: bool, views: dict[str, NDArray] | None = None) -> Fit:
        if is_convex(self.settings, mlp):
            return fit_linear(self.rotated, targets, self.settings.l2)
        return self._fit_adam(self.features, targets, mlp, views)

    def code_length(self, targets: Targets) -> NDArray:
        seed = self.settings.seeds[0]
        if not is_convex(self.settings, mlp=False):
            return online_code_length(
                self.features, targets, lambda x, y: self._fit_adam(x, y, False), seed
            )

        def fit(features: Splits[Tensor], block: Targets) -> Fit:
            return fit_linear(Rotated(features, self.rotated.variances), block, self.settings.l2)

        return online_code_length(self.rotated.features, targets, fit, seed)

    def _fit_adam(
        self,
        features: Splits[Tensor],
        targets: Targets,
        mlp: bool,
        views: dict[str, NDArray] | None = None,
    ) -> Fit:
        training, seeds = self.settings.adam, self.settings.seeds
        units = 2 * training.width * mlp + (training.head_width or targets.outputs)
        budget = _NETWORK_WEIGHTS.get(self.device.type, _NETWORK_WEIGHTS["other"])
        together = max(1, budget // (len(seeds) * features.train.shape[2] * units))
        fits = []
        for first in range(0, len(self.layers), together):
            part = slice(first, first + together)
            fit, network = fit_adam(
                Splits(*(x[part] for x in features)), targets, seeds, training, mlp
            )
            fits.append(fit)
            if views is not None and self.cluster_layer in self.layers[part]:
                views |= self._views(network, part, targets)
        return Fit.over_layers(fits)

    @torch.no_grad()
    def _views(self, trained: ProbeStack, part: slice, targets: Targets) -> dict[str, NDArray]:
        """In the model's own units, so that an MLP of zeros would give the plain vectors."""
        x = self.features.test[part]
        shape = (len(x), x.shape[2], targets.outputs)
        untrained = ProbeStack(shape, self.settings.seeds, self.settings.adam, True, self.device)
        at = self.layers[part].index(self.cluster_layer)
        views = {
            "without_mlp": x,
            "with_mlp": x + trained.residual(x[:, None])[:, 0],
            "untrained_mlp": x + untrained.residual(x[:, None])[:, 0],
        }
        return {
            name: (view * self.spread[part] + self.mean[part])[at].cpu().numpy()
            for name, view in views.items()
        }
