"""Steering: a multiple of a probe's direction, added to a layer."""

import torch
from torch import Tensor


def class_directions(weights: Tensor) -> Tensor:
    """Unit vectors toward each class and away from the rest, from weights (classes or 1, width)."""
    directions = weights - weights.mean(0) if len(weights) > 1 else weights
    return torch.nn.functional.normalize(directions, dim=1)


def steered(step: Tensor, states: Tensor) -> Tensor:
    return states + step.to(states.device)
