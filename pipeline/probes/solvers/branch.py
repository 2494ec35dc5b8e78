"""Steps for the MLP beside a fixed linear probe, with the gradient written out.

It is the probe that most runs spend their time on. Autograd would nearly double a step's cost.
"""

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.probes.data import Targets
from pipeline.probes.network import ProbeStack


@torch.no_grad()
def branch_gradients(stack: ProbeStack, x: Tensor, gold: Tensor, targets: Targets) -> None:
    """Sets the gradients of each probe's mean loss, for a ReLU branch.

    `x` is (layers, seeds or 1, rows, width), and `gold` (seeds or 1, rows).
    """
    weights = stack.weights
    inner = (x @ weights["up"].mT).add_(weights["up_bias"].mT).relu_()
    mask = stack.dropout_mask(inner)
    inner = inner if mask is None else inner.mul_(mask)
    outputs = (inner @ weights["out"].mT).add_(x @ weights["head"].mT)
    outputs += (weights["head_bias"] + weights["out_bias"]).mT
    if targets.classes:
        slope = outputs.softmax(-1).sub_(functional.one_hot(gold, targets.classes))
    else:
        slope = 2 * outputs.sub_(gold[..., None])
    slope /= x.shape[2]
    # A unit that is off or dropped is zero, and passes nothing back.
    back = (slope @ weights["out"]).mul_(inner.sign())
    back = back if mask is None else back.div_(1 - stack.adam.dropout)
    for name, above, below in (("out", slope, inner), ("up", back, x)):
        weights[name].grad = above.mT @ below
        weights[f"{name}_bias"].grad = torch.sum(above.mT, -1, keepdim=True)
