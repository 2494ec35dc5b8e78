"""Steering: adding a multiple of a probe's direction to the states of a layer."""

import torch
from torch import Tensor


def class_directions(weights: Tensor) -> Tensor:
    """Return the unit vector that points toward each class and away from the others.

    Args:
        weights: A linear probe's weights, as (classes, width), or (1, width) for a regression.
    """
    directions = weights - weights.mean(0) if len(weights) > 1 else weights
    return torch.nn.functional.normalize(directions, dim=1)


def add_step(step: Tensor, states: Tensor) -> Tensor:
    """Add a `step` (width,) to every one of the `states` (..., width)."""
    return states + step.to(states.device)
