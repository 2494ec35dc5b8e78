"""Singular vector canonical correlation analysis (Raghu et al. 2017)."""

import torch

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair

VARIANCE_SHARE = 0.99


def svcca(pair: Pair) -> tuple[float, float]:
    """Computes the mean canonical correlation of the directions that hold 99% of each variance."""
    x_rank = _leading_direction_count(pair.x)
    y_rank = _leading_direction_count(pair.y)
    pair.require_more_rows_than(x_rank, y_rank)
    # Where PWCCA would need the whole product, the corner is cut from that. This holds even if
    # PWCCA is not asked for, so that asking for it does not change the last bits of SVCCA.
    if not pair.raw and pair.x.rows > pair.x.width + pair.y.width:
        corner = pair.whitened[:x_rank, :y_rank]
    else:
        corner = pair.whitened_corner(x_rank, y_rank)
    gram = corner @ corner.T if x_rank <= y_rank else corner.T @ corner
    correlations = torch.linalg.eigvalsh(gram).double().clamp(0, 1).sqrt()
    value = float(correlations.mean())
    return value, value


def _leading_direction_count(layer: Layer) -> int:
    """Counts how many directions it takes to hold `VARIANCE_SHARE` of the variance."""
    cumulative_variance = layer.decomposition.values.square().cumsum(0)
    falls_short = cumulative_variance < VARIANCE_SHARE * cumulative_variance[-1]
    return int(falls_short.sum()) + 1


MEASURE = Measure(
    compute=svcca,
    title="SVCCA",
    description="SVCCA (Raghu et al. 2017) keeps 99% of the variance, as in Sarti 2020.",
    decomposes=lambda rows, x_width, y_width: True,
)
