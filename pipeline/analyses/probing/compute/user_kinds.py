"""Running a user's own kind of probe, and predicting with one that was saved.

What its `fit` returns is checked, so that a slip gives a message and not a wrong score.

A probe's file is data, and may come from anyone. So it never decides which module is imported. A
linear probe predicts from its weights alone. Any other needs its kind's `outputs`, which is used
only if the user has imported that module, or names it in the params of the current folder.
"""

import sys
import warnings
from dataclasses import replace

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind, make_kind
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.errors import InputError
from pipeline.registry import is_user_name, loaded_code_digest, module_name
from pipeline.schema import as_list
from pipeline.store.manifest import Record
from pipeline.store.params import PARAMS, look_up, read_params


class UserKind(Record):
    """What a saved probe records of the user's kind that fitted it."""

    key: str
    """As params name it: `module:attribute`."""
    seeds: list[int | None]
    needs_code: bool
    """Whether it has its own `outputs`."""
    code_digest: str | None

    @classmethod
    def of(cls, kind: Kind) -> "UserKind | None":
        """Describe a kind, or return None for a built-in one."""
        if not is_user_name(kind.key):
            return None
        return cls(
            key=kind.key,
            seeds=list(kind.seeds),
            needs_code=not kind.has_default_outputs,
            code_digest=loaded_code_digest(kind.key),
        )

    def load(self, settings: ProbeSettings) -> Kind:
        """Make the kind again, if the user has shown that they trust its module."""
        module = module_name(self.key)
        is_trusted = module in sys.modules or module in _modules_in_params()
        if not (is_user_name(self.key) and is_trusted):
            raise InputError(
                f"This probe predicts with the code of {self.key}, and a probe's file never makes "
                f"Layerscope import code. If you trust it, run `import {module}` first, or work "
                "in a study whose `probe.kinds` names it."
            )
        kind = make_kind(self.key, settings)
        if loaded_code_digest(self.key) != self.code_digest:
            warnings.warn(
                f"{module} has changed since this probe was fitted. If `outputs` changed, fit the "
                "probe again.",
                stacklevel=2,
            )
        return kind


def _modules_in_params() -> set[str]:
    """Return the modules of the user's kinds that the study in the current folder names."""
    if not PARAMS.is_file():
        return set()
    params = read_params()
    names = []
    for key in ("probe.kinds", "words.kinds"):
        names += as_list(look_up(params, key) or [])
    return {module_name(name) for name in names if is_user_name(name)}


def fit_and_check(kind: Kind, features: Features, targets: Targets) -> Solution:
    """Fit a user's kind, and return its solution in the features' precision and on their device.

    Raises:
        InputError: If the solution has the wrong type or shape, or its outputs are not finite.
    """
    # Other probes go on to read the same tensors, which a `fit` that works in place would spoil.
    features_copy = features._replace(train=features.train.clone(), dev=features.dev.clone())
    targets_copy = replace(targets, train=targets.train.clone(), dev=targets.dev.clone())
    solution = kind.fit(features_copy, targets_copy)
    if not (isinstance(solution, Solution) and isinstance(solution.weights, dict)):
        raise InputError(
            f"{kind.key}: `fit` must return a Solution that holds a dict of tensors, such as "
            "Solution(affine(weights, bias))."
        )

    probes = (len(features.train), len(kind.seeds))
    weights = {}
    for name, weight in solution.weights.items():
        if name in ("feature_mean", "feature_spread"):
            raise InputError(f"{kind.key}: saved probes use the name '{name}'. Choose another.")
        weights[name] = _as_tensor(weight, features.train)
        if weights[name].shape[:2] != probes:
            raise InputError(
                f"{kind.key}: '{name}' has shape {tuple(weights[name].shape)}, and must begin with "
                f"(layers, seeds), which are {probes} here."
            )
    _check_outputs(kind, weights, features, targets)

    losses = solution.losses
    if losses is not None:
        losses = _as_tensor(losses, features.train)
        _require_shape(kind, "`losses`", losses, (*probes, len(targets.held_out)))
    return solution._replace(weights=weights, losses=losses)


def _as_tensor(values: object, features: Tensor) -> Tensor:
    """Put values on the features' device. Floats get their precision, and integers stay."""
    tensor = torch.as_tensor(values).detach()
    return tensor.to(features) if tensor.is_floating_point() else tensor.to(features.device)


@torch.no_grad()
def _check_outputs(kind: Kind, weights: Weights, features: Features, targets: Targets) -> None:
    """Refuse weights that do not give finite outputs of the right shape on a few dev rows."""
    layers, _, width = features.train.shape
    probes = (layers, len(kind.seeds))
    if kind.has_default_outputs:
        if set(weights) != {"head", "head_bias"}:
            raise InputError(f"{kind.key} must define `outputs`, or return weights from `affine`.")
        _require_shape(kind, "'head'", weights["head"], (*probes, targets.outputs, width))
    sample = features.dev[:, :16]
    outputs = kind.outputs(weights, sample.clone())
    _require_shape(kind, "`outputs`", outputs, (*probes, sample.shape[1], targets.outputs))
    if not outputs.isfinite().all():
        raise InputError(f"{kind.key}: the fitted probe gives NaN or infinity.")


def _require_shape(kind: Kind, what: str, tensor: Tensor, expected: tuple[int, ...]) -> None:
    """Refuse a tensor of another shape."""
    if tensor.shape != expected:
        raise InputError(f"{kind.key}: {what} has shape {tuple(tensor.shape)}, not {expected}.")
