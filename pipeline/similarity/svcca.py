"""Singular vector canonical correlation analysis."""

import torch

from pipeline.similarity.layer import Layer, Measure, Pair

VARIANCE_KEPT = 0.99


def svcca(pair: Pair) -> tuple[float, float]:
    """The mean canonical correlation between the directions that hold 99% of each variance."""
    x_width, y_width = _leading(pair.x), _leading(pair.y)
    pair.require_more_rows_than(x_width, y_width)
    block = pair.whitened[:x_width, :y_width]
    gram = block @ block.T if x_width <= y_width else block.T @ block
    value = float(torch.linalg.eigvalsh(gram).clamp(0, 1).sqrt().mean())
    return value, value


def _leading(layer: Layer) -> int:
    held = layer.spectrum[0].square().cumsum(0)
    return int((held < VARIANCE_KEPT * held[-1]).sum()) + 1


MEASURE = Measure(
    svcca, "SVCCA", "SVCCA (Raghu et al. 2017) keeps 99% of the variance, as in Sarti 2020."
)
