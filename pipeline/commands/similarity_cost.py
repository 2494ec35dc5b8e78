"""Estimates the work in a grid of similarities, for `layerscope plan`.

It asks the stage's own code which pairs of layers it would compare, and by which route. The work
is counted in float32 operations of a bare matrix product.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.cells import Sample, Source, load_measure
from pipeline.analyses.similarity.compute.pairs import pairs_to_compare
from pipeline.analyses.similarity.compute.strips import is_cheaper, strip_multiplications
from pipeline.analyses.similarity.compute.table import describe_measures
from pipeline.analyses.similarity.compute.tiles import layers_to_decompose
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import STANDARDISED

# What a measure adds to the product of two layers, in cubes of their width. Timed at width 768.
_CUBES = {"svcca": 6, "svcca" + STANDARDISED: 6, "pwcca": 18}
_DECOMPOSITION_CUBES = 22
# The columns of the result.
OTHER_MEASURES = 0
CCA = 1


def similarity_operations(
    stacks: Sequence[tuple[int, int]], rows: int, settings: SimilaritySettings
) -> NDArray:
    """Estimates the operations of comparing all the layers of some stacks.

    Args:
        stacks: The number of layers, and their width, for each model and site.
        rows: The number of examples, before `settings.max_rows` limits it.
        settings: The params under `similarity`.

    Returns:
        Each stack's share, as (stacks, 2). The columns are `OTHER_MEASURES` and `CCA`.
    """
    rows = min(rows, settings.max_rows)
    sources = _placeholder_sources(stacks)
    sample = Sample(sources, rows)
    measures = list(describe_measures(settings))
    layer_counts = [layers for layers, _ in stacks]
    measures_by_pair = pairs_to_compare(layer_counts, measures, settings)
    operations = np.zeros((len(stacks), 2))

    # Some measures can be taken from strips of Gram matrices, which cost by layer and not by pair.
    strip_measures = {name for name in measures if load_measure(name).gram}
    if strip_measures and is_cheaper(sample, list(measures_by_pair)):
        forms = 2 if settings.standardise else 1
        for source in sources:
            multiplications = strip_multiplications(rows, source.width)
            operations[source.stack, OTHER_MEASURES] += 2 * forms * multiplications
    else:
        strip_measures = set()

    # CCA decomposes a layer once, or twice if it needs the standardised form too.
    for index, needs_both_forms in layers_to_decompose(sample, measures_by_pair).items():
        source = sources[index]
        forms = 2 if needs_both_forms else 1
        decomposition = (8 * rows + _DECOMPOSITION_CUBES * source.width) * source.width**2
        operations[source.stack, CCA] += forms * decomposition

    for request, names in measures_by_pair.items():
        first = sources[request.a]
        second = sources[request.b]
        of_pair = _pair_operations(rows, first.width, second.width, set(names) - strip_measures)
        operations[first.stack] += of_pair / 2
        operations[second.stack] += of_pair / 2
    return operations


def _placeholder_sources(stacks: Sequence[tuple[int, int]]) -> list[Source]:
    """Makes a source for each layer, with the right width and no vectors."""
    sources = []
    for stack, (layers, width) in enumerate(stacks):
        sources += [Source(partial(np.empty, 0), width, stack)] * layers
    return sources


def _pair_operations(rows: int, width_a: int, width_b: int, measures: set[str]) -> NDArray:
    """Estimates the operations for one pair of layers, as a row of `similarity_operations`."""
    has_other_measures = False
    cca_measures = []
    for name in measures:
        decomposes = load_measure(name).decomposes
        if not decomposes:
            has_other_measures = True
        elif decomposes(rows, width_a, width_b):
            cca_measures.append(name)

    # The other measures share two products in float64.
    other_work = 8 * rows if has_other_measures else 0
    # CCA takes one product for the raw form, and one for the standardised form.
    products = len({name.endswith(STANDARDISED) for name in cca_measures})
    cubes = sum(_CUBES.get(name, 0) for name in cca_measures)
    cca_work = 2 * rows * products + cubes * min(width_a, width_b, rows)
    return width_a * width_b * np.array([other_work, cca_work], float)
