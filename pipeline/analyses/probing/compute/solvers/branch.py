"""Training the MLP beside a fixed linear probe P, which is where most runs spend their time.

Its steps are so small that calls cost more than arithmetic. So the gradient is written out, P's
outputs are computed once, and a seed's penalties, which see the same batches, step together.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.network import dropout_mask, initial_weights
from pipeline.analyses.probing.compute.solvers.epochs import (
    EVALUATION_ROWS,
    EarlyStopping,
    keep_where,
    steps,
)
from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.settings import AdamSettings

_NAMES = ("up", "up_bias", "out_bias", "out")
# A matrix that starts at zero learns this much faster, or patience ends before it has grown.
_OUT_RATE = 3
_MASKS_AHEAD = 1024
# The gradient before an activation, from the one after it, its input and its output.
_BACKWARD: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "relu": lambda slope, _, output: slope.mul_(output.sign()),
    "tanh": lambda slope, _, output: slope.mul_(1 - output.square()),
    "gelu": lambda slope, before, _: torch.ops.aten.gelu_backward(slope, before),
}


def fit_branch(
    features: Features, targets: Targets, seeds: Sequence[int], adam: AdamSettings
) -> Solution:
    """Minimises mean loss + λ/2 ‖W‖² for each λ. Dev chooses one of them, or no MLP at all."""
    plain = features.plain
    assert plain, "needs the linear probe"
    with torch.inference_mode():
        branches = Branches(features.train.shape[::2], targets, seeds, adam, features.train.device)
        train, dev = (
            x @ plain["head"][:, 0].mT + plain["head_bias"][:, 0].mT
            for x in (features.train, features.dev)
        )
        merit = branches.merit(features.dev, dev)
    untrained = [merit, torch.ones_like(merit).bool(), torch.full_like(merit, torch.nan)]
    kept = [own[:, :, 0].clone() for own in (*untrained, *branches.weights)]
    with torch.inference_mode():
        stopping, active = EarlyStopping(branches.weights, adam), slice(0, len(adam.l2))
        for rows, batch, is_checked in steps(features.train, seeds, adam):
            branches.step(batch, train[:, rows], targets.train[rows])
            if is_checked:
                stopping.check(branches.merit(features.dev, dev), branches.weights, active)
                if not (running := (~stopping.stopped).any(0).any(0).nonzero()[:, 0].tolist()):
                    break
                branches.narrow(slice(running[0] - active.start, running[-1] + 1 - active.start))
                active = slice(running[0], running[-1] + 1)
    penalties = merit.new_tensor(adam.l2).expand_as(merit)
    found = [stopping.merit, stopping.converged, penalties, *stopping.best]
    for at in range(len(adam.l2)):
        keep_where(stopping.merit[:, :, at] > kept[0], kept, [own[:, :, at] for own in found])
    _, converged, chosen, *weights = kept
    heads: Weights = {name: plain[name].repeat(1, len(seeds), 1, 1) for name in plain}
    return Solution(heads | dict(zip(_NAMES, weights, strict=True)), chosen, converged)


class Branches:
    """An MLP for each layer, seed and penalty, which are its weights' first axes.

    `out` is P times the MLP's second matrix. It is learned as one, since a P that found nothing
    is nearly zero, and would pass on nothing of the MLP either. It starts at zero.
    """

    def __init__(
        self,
        shape: Sequence[int],
        targets: Targets,
        seeds: Sequence[int],
        adam: AdamSettings,
        device: torch.device,
    ) -> None:
        """`shape` is (layers, width)."""
        self._targets, self._adam = targets, adam
        drawn = initial_weights((shape[0], shape[1], targets.outputs), seeds, adam, True, device)
        up = [drawn[n].detach()[:, :, None].repeat(1, 1, len(adam.l2), 1, 1) for n in _NAMES[:2]]
        bias, out = (up[0].new_zeros(*up[0].shape[:3], targets.outputs, n) for n in (1, adam.width))
        self._optimisers = (
            FusedAdam([*up, bias], adam.rate),
            FusedAdam([out], adam.rate * _OUT_RATE),
        )
        self._penalties = up[0].new_tensor(adam.l2)[:, None, None]
        self._noise = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        self._masks = up[0].new_empty(len(seeds), 1, adam.width, 0)
        self._activation = getattr(functional, adam.activation)

    @property
    def weights(self) -> list[Tensor]:
        return [weight for optimiser in self._optimisers for weight in optimiser.weights]

    def narrow(self, penalties: slice) -> None:
        self._penalties = self._penalties[penalties]
        for optimiser in self._optimisers:
            optimiser.narrow((slice(None), slice(None), penalties))

    def merit(self, dev: Tensor, plain: Tensor) -> Tensor:
        """By layer, seed and penalty; higher is better. `plain` is P's outputs on `dev`."""
        targets, (_, _, out_bias, out) = self._targets, self.weights
        # A branch is judged as P was.
        by_score = self._adam.stop_on == "score"
        measure, sign = (targets.score, 1) if by_score else (targets.held_out_loss, -1)
        total = out.new_zeros(out.shape[:3])
        for first in range(0, len(targets.dev), EVALUATION_ROWS):
            rows = slice(first, first + EVALUATION_ROWS)
            added = out @ self._activation(self._before(dev[:, rows])) + out_bias
            total += measure(added.mT + plain[:, None, None, rows], targets.dev[rows]).sum(-1)
        return sign * total / len(targets.dev)

    def step(self, x: Tensor, plain: Tensor, gold: Tensor) -> None:
        gradients = self.gradients(x, plain, gold)
        self._optimisers[0].step(gradients[:3])
        self._optimisers[1].step(gradients[3:])

    def gradients(self, x: Tensor, plain: Tensor, gold: Tensor) -> list[Tensor]:
        """`x` and P's outputs `plain` are (layers, seeds or 1, rows, ·), and `gold` their middle.

        Inside, rows are the last axis, on which a softmax over few classes is fast.
        """
        up, _, out_bias, out = self.weights
        x, rows = x.flatten(0, 1), x.shape[2]
        before = self._before(x)
        inner = after = self._activation(before)
        if self._adam.dropout:
            inner = after * (mask := self._mask(rows))
        slope = (out @ inner).add_(out_bias).add_(plain.mT[:, :, None])
        if self._targets.classes:
            slope = slope.softmax(3)
            own = gold[:, None, None].expand(*slope.shape[:3], 1, rows)
            slope.scatter_add_(3, own, slope.new_full((), -1).expand(own.shape)).div_(rows)
        else:
            slope.sub_(gold[:, None, None]).mul_(2 / rows)
        back = _BACKWARD[self._adam.activation](out.mT @ slope, before, after)
        if self._adam.dropout:
            back *= mask
        of_up = self._penalties * up
        of_up.view(len(x), -1, x.shape[2]).baddbmm_(back.view(len(x), -1, rows), x)
        of_out = (slope @ inner.mT).addcmul_(self._penalties, out)
        return [of_up, back.sum(-1, keepdim=True), slope.sum(-1, keepdim=True), of_out]

    def _mask(self, rows: int) -> Tensor:
        """Dropout's next, as (seeds, 1, units, rows)."""
        if self._masks.shape[3] < rows:
            shape = max(rows, _MASKS_AHEAD), self._adam.width
            drawn = dropout_mask(shape, self._adam.dropout, self._noise)
            self._masks = torch.cat([self._masks, drawn.mT[:, None]], 3)
        mask, self._masks = self._masks.tensor_split([rows], 3)
        return mask

    def _before(self, x: Tensor) -> Tensor:
        """What the activation is given. All MLPs that read the same rows share one product."""
        up, up_bias, _ = self._optimisers[0].weights
        groups, rows, width = x.shape
        product = up_bias.view(groups, -1, 1).baddbmm(up.view(groups, -1, width), x.mT)
        return product.view(*up.shape[:4], rows)
