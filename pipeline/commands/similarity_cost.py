"""The work in a grid of similarities, as float32 operations of a bare matrix product."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.cells import Sample, Source, measure_of
from pipeline.analyses.similarity.compute.pairs import pairs_to_compare
from pipeline.analyses.similarity.compute.strips import is_cheaper, strip_multiplications
from pipeline.analyses.similarity.compute.table import measures_asked
from pipeline.analyses.similarity.compute.tiles import decomposed
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import STANDARDISED

# What a measure adds to the product of two layers, in cubes of their width. Timed at width 768.
_CUBES = {"svcca": 6, "svcca" + STANDARDISED: 6, "pwcca": 18}
_DECOMPOSITION_CUBES = 22


def similarity_operations(
    stacks: Sequence[tuple[int, int]], rows: int, settings: SimilaritySettings
) -> NDArray:
    """From each stack's layers and width, to (stacks, 2): for the other measures, and for CCA."""
    sources = [
        Source(partial(np.empty, 0), width, stack)
        for stack, (layers, width) in enumerate(stacks)
        for _ in range(layers)
    ]
    sample = Sample(sources, rows := min(rows, settings.max_rows))
    sizes, measures = [layers for layers, _ in stacks], [*measures_asked(settings)]
    asked, work = pairs_to_compare(sizes, measures, settings), np.zeros((len(stacks), 2))
    in_strips = {name for name in measures if measure_of(name).gram}
    if in_strips and is_cheaper(sample, [*asked]):
        for source in sources:
            forms = 1 + settings.standardise
            work[source.stack, 0] += 2 * forms * strip_multiplications(rows, source.width)
    else:
        in_strips = set()
    for index, both in decomposed(sample, asked).items():
        _, width, stack = sources[index]
        work[stack, 1] += (1 + both) * (8 * rows + _DECOMPOSITION_CUBES * width) * width**2
    for (a, b, _), names in asked.items():
        pair = sources[a], sources[b]
        own = _of_a_pair(rows, pair[0].width, pair[1].width, set(names) - in_strips)
        for source in pair:
            work[source.stack] += own / 2
    return work


def _of_a_pair(rows: int, a: int, b: int, names: set[str]) -> NDArray:
    cca = {name: decomposes for name in names if (decomposes := measure_of(name).decomposes)}
    defined = [name for name, decomposes in cca.items() if decomposes(rows, a, b)]
    products = len({name.endswith(STANDARDISED) for name in defined})
    cubes = sum(_CUBES.get(name, 0) for name in defined)
    # The others take two products in float64.
    others = 8 * rows * bool(names - set(cca))
    return a * b * np.array([others, 2 * rows * products + cubes * min(a, b, rows)], float)
