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
    Candidate,
    EarlyStopping,
    training_steps,
)
from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.settings import AdamSettings

# In the order of `Branches.weights`.
_WEIGHT_NAMES = ("up", "up_bias", "out_bias", "out")
# `out` starts at zero. It learns this many times faster, or patience would end before it has grown.
_OUT_RATE_FACTOR = 3
# Dropout masks are drawn for at least this many rows at a time.
_MASK_ROWS = 1024
# The gradient at an activation's input, from the gradient at its output, its input and its output.
_ACTIVATION_BACKWARD: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "relu": lambda gradient, _, outputs: gradient.mul_(outputs.sign()),
    "tanh": lambda gradient, _, outputs: gradient.mul_(1 - outputs.square()),
    "gelu": lambda gradient, inputs, _: torch.ops.aten.gelu_backward(gradient, inputs),
}


def fit_branch(
    features: Features, targets: Targets, seeds: Sequence[int], adam: AdamSettings
) -> Solution:
    """Minimise mean loss + λ/2 ‖W‖² for each λ. Dev chooses one of them, or no MLP at all.

    Returns:
        P's weights and the MLP's. Where the MLP stays at zero, the penalty is NaN.
    """
    plain = features.plain
    assert plain, "needs the linear probe"
    layers, _, width = features.train.shape
    with torch.inference_mode():
        branches = Branches((layers, width), targets, seeds, adam, features.train.device)
        plain_train = _linear_outputs(plain, features.train)
        plain_dev = _linear_outputs(plain, features.dev)
        start_scores = branches.dev_score(features.dev, plain_dev)

    # The untrained MLP is the same under every penalty. Outside inference mode, its copies are
    # ordinary tensors.
    start_score = start_scores[:, :, 0].clone()
    best = Candidate(
        dev_score=start_score,
        converged=torch.ones_like(start_score, dtype=torch.bool),
        penalty=torch.full_like(start_score, torch.nan),
        weights=[weight[:, :, 0].clone() for weight in branches.weights],
    )
    stopping = _train(branches, features, targets, seeds, adam, plain_train, plain_dev)
    for index, penalty in enumerate(adam.l2):
        trained = Candidate(
            dev_score=stopping.best_score[:, :, index],
            converged=stopping.converged[:, :, index],
            penalty=torch.full_like(start_score, penalty),
            weights=[weight[:, :, index] for weight in stopping.best_weights],
        )
        best.take_better(trained)

    weights = {name: weight.repeat(1, len(seeds), 1, 1) for name, weight in plain.items()}
    weights.update(zip(_WEIGHT_NAMES, best.weights, strict=True))
    return Solution(weights, best.penalty, best.converged)


def _linear_outputs(plain: Weights, x: Tensor) -> Tensor:
    """Return P's outputs (layers, rows, outputs) for features (layers, rows, width)."""
    return x @ plain["head"][:, 0].mT + plain["head_bias"][:, 0].mT


@torch.inference_mode()
def _train(
    branches: "Branches",
    features: Features,
    targets: Targets,
    seeds: Sequence[int],
    adam: AdamSettings,
    plain_train: Tensor,
    plain_dev: Tensor,
) -> EarlyStopping:
    """Train until every MLP has stopped. Finished penalties leave from either end of the stack."""
    stopping = EarlyStopping(branches.weights, adam)
    active = slice(0, len(adam.l2))
    for rows, batch, is_checked in training_steps(features.train, seeds, adam):
        branches.step(batch, plain_train[:, rows], targets.train[rows])
        if not is_checked:
            continue
        stopping.check(branches.dev_score(features.dev, plain_dev), branches.weights, active)
        penalty_is_running = (~stopping.stopped).any(0).any(0)
        running = penalty_is_running.nonzero()[:, 0].tolist()
        if not running:
            break
        first = running[0]
        stop = running[-1] + 1
        branches.narrow(slice(first - active.start, stop - active.start))
        active = slice(first, stop)
    return stopping


class Branches:
    """An MLP for each layer, seed and penalty, which are the first axes of its weights.

    `out` is P times the MLP's second matrix, and starts at zero. The product is learned as one
    matrix, since a P that found nothing is nearly zero, and would pass on nothing of the MLP.

    Args:
        shape: The features' (layers, width).
    """

    def __init__(
        self,
        shape: Sequence[int],
        targets: Targets,
        seeds: Sequence[int],
        adam: AdamSettings,
        device: torch.device,
    ) -> None:
        self._targets = targets
        self._adam = adam
        layers, width = shape
        start = initial_weights((layers, width, targets.outputs), seeds, adam, True, device)
        up = start["up"].detach()[:, :, None].repeat(1, 1, len(adam.l2), 1, 1)
        up_bias = start["up_bias"].detach()[:, :, None].repeat(1, 1, len(adam.l2), 1, 1)
        out_bias = up.new_zeros(*up.shape[:3], targets.outputs, 1)
        out = up.new_zeros(*up.shape[:3], targets.outputs, adam.width)
        self._optimiser = FusedAdam([up, up_bias, out_bias], adam.rate)
        self._out_optimiser = FusedAdam([out], adam.rate * _OUT_RATE_FACTOR)
        self._penalties = up.new_tensor(adam.l2)[:, None, None]
        self._generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        self._unused_masks = up.new_empty(len(seeds), 1, adam.width, 0)
        self._activation = getattr(functional, adam.activation)

    @property
    def weights(self) -> list[Tensor]:
        """`up`, `up_bias`, `out_bias` and `out`."""
        return self._optimiser.weights + self._out_optimiser.weights

    def narrow(self, penalties: slice) -> None:
        """Go on with only these of the remaining penalties."""
        self._penalties = self._penalties[penalties]
        for optimiser in (self._optimiser, self._out_optimiser):
            optimiser.narrow((slice(None), slice(None), penalties))

    def dev_score(self, dev: Tensor, plain: Tensor) -> Tensor:
        """Judge each MLP as P was judged, given P's outputs `plain` on `dev`.

        Returns:
            The mean score or the negated mean loss, as (layers, seeds, penalties).
        """
        targets = self._targets
        _, _, out_bias, out = self.weights
        by_score = self._adam.stop_on == "score"
        measure = targets.score if by_score else targets.held_out_loss
        total = out.new_zeros(out.shape[:3])
        for first in range(0, len(targets.dev), EVALUATION_ROWS):
            rows = slice(first, first + EVALUATION_ROWS)
            added = out @ self._activation(self._preactivations(dev[:, rows])) + out_bias
            total += measure(added.mT + plain[:, None, None, rows], targets.dev[rows]).sum(-1)
        mean = total / len(targets.dev)
        return mean if by_score else -mean

    def step(self, x: Tensor, plain: Tensor, gold: Tensor) -> None:
        """Take one step of Adam on a batch, which is given as for `gradients`."""
        gradients = self.gradients(x, plain, gold)
        self._optimiser.step(gradients[:3])
        self._out_optimiser.step(gradients[3:])

    def gradients(self, x: Tensor, plain: Tensor, gold: Tensor) -> list[Tensor]:
        """Return the gradient of the penalised mean loss, in the order of `weights`.

        Args:
            x: Features, as (layers, seeds or 1, rows, width).
            plain: P's outputs, as (layers, seeds or 1, rows, outputs).
            gold: Labels, as (seeds or 1, rows). A joint label has a last axis for its columns.
        """
        up, _, out_bias, out = self.weights
        rows = x.shape[2]
        x = x.flatten(0, 1)

        # From here on rows are the last axis, on which a softmax over few classes is fast.
        preactivations = self._preactivations(x)
        activations = self._activation(preactivations)
        hidden = activations
        if self._adam.dropout:
            mask = self._next_mask(rows)
            hidden = activations * mask
        outputs = (out @ hidden).add_(out_bias).add_(plain.mT[:, :, None])

        if self._targets.classes:
            # The gradient of cross-entropy is the probabilities, less one at the gold class.
            output_gradient = outputs.softmax(3)
            gold_index = gold[:, None, None].expand(*outputs.shape[:3], 1, rows)
            minus_one = outputs.new_full((), -1).expand(gold_index.shape)
            output_gradient.scatter_add_(3, gold_index, minus_one).div_(rows)
        else:
            values = self._targets.as_columns(gold).mT
            output_gradient = outputs.sub_(values[:, None]).mul_(2 / rows)
        backward = _ACTIVATION_BACKWARD[self._adam.activation]
        hidden_gradient = backward(out.mT @ output_gradient, preactivations, activations)
        if self._adam.dropout:
            hidden_gradient *= mask

        up_gradient = self._penalties * up
        up_gradient.view(len(x), -1, x.shape[2]).baddbmm_(hidden_gradient.view(len(x), -1, rows), x)
        out_gradient = (output_gradient @ hidden.mT).addcmul_(self._penalties, out)
        up_bias_gradient = hidden_gradient.sum(-1, keepdim=True)
        out_bias_gradient = output_gradient.sum(-1, keepdim=True)
        return [up_gradient, up_bias_gradient, out_bias_gradient, out_gradient]

    def _next_mask(self, rows: int) -> Tensor:
        """Return the next dropout mask, as (seeds, 1, units, rows)."""
        if self._unused_masks.shape[3] < rows:
            shape = (max(rows, _MASK_ROWS), self._adam.width)
            new_masks = dropout_mask(shape, self._adam.dropout, self._generators)
            self._unused_masks = torch.cat([self._unused_masks, new_masks.mT[:, None]], 3)
        mask, self._unused_masks = self._unused_masks.tensor_split([rows], 3)
        return mask

    def _preactivations(self, x: Tensor) -> Tensor:
        """Map (groups, rows, width) to (layers, seeds, penalties, units, rows).

        A group is all the MLPs that read the same rows, and they share one product.
        """
        up, up_bias, _ = self._optimiser.weights
        groups, rows, width = x.shape
        product = up_bias.view(groups, -1, 1).baddbmm(up.view(groups, -1, width), x.mT)
        return product.view(*up.shape[:4], rows)
