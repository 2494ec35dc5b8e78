"""Singular vector canonical correlation analysis."""

import torch

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair

VARIANCE_KEPT = 0.99


def svcca(pair: Pair) -> tuple[float, float]:
    """The mean canonical correlation between the directions that hold 99% of each variance."""
    x_width, y_width = _leading(pair.x), _leading(pair.y)
    pair.require_more_rows_than(x_width, y_width)
    # The same way whether or not PWCCA is asked for, so that the bits are the same.
    if not pair.raw and pair.x.rows > pair.x.width + pair.y.width:
        block = pair.whitened[:x_width, :y_width]
    else:
        block = pair.leading(x_width, y_width)
    gram = block @ block.T if x_width <= y_width else block.T @ block
    value = float(torch.linalg.eigvalsh(gram).double().clamp(0, 1).sqrt().mean())
    return value, value


def _leading(layer: Layer) -> int:
    held = layer.decomposition.values.square().cumsum(0)
    return int((held < VARIANCE_KEPT * held[-1]).sum()) + 1


MEASURE = Measure(
    svcca,
    "SVCCA",
    "SVCCA (Raghu et al. 2017) keeps 99% of the variance, as in Sarti 2020.",
    decomposes=lambda *_: True,
)
