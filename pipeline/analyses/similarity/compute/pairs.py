"""Decides which measures a study takes between which layers."""

from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement, product

from pipeline.analyses.similarity.compute.cells import MeasuresByPair, Request, load_measure
from pipeline.analyses.similarity.settings import SimilaritySettings


def pairs_to_compare(
    stack_sizes: Sequence[int], measures: Sequence[str], settings: SimilaritySettings
) -> MeasuresByPair:
    """Asks for each two layers once, and for the noise floors.

    Outside `cca_window` a pair gets no kind of CCA. A noise floor depends on little but the layers'
    widths and spectra, so it is taken only for layers of like depth, which stand for the rest.

    Args:
        stack_sizes: The number of layers in each stack. Layers are counted through all stacks.
        measures: Their names, with those of the standardised forms.
        settings: It gives `cca_window` and `noise_floor`.
    """
    stack_starts = [0, *accumulate(stack_sizes)]
    window = settings.cca_window
    without_cca = [name for name in measures if not load_measure(name).decomposes]
    pairs: dict[Request, Sequence[str]] = {}
    for stack_a, stack_b in combinations_with_replacement(range(len(stack_sizes)), 2):
        size_a = stack_sizes[stack_a]
        size_b = stack_sizes[stack_b]
        for layer_a, layer_b in product(range(size_a), range(size_b)):
            if stack_a == stack_b and layer_a > layer_b:
                continue
            # Stacks of different sizes count the distance in layers of different thickness.
            distance_in_b = abs(layer_b - _layer_of_like_depth(layer_a, size_a, size_b))
            distance_in_a = abs(layer_a - _layer_of_like_depth(layer_b, size_b, size_a))
            is_in_window = window is None or min(distance_in_a, distance_in_b) <= window

            index_a = stack_starts[stack_a] + layer_a
            index_b = stack_starts[stack_b] + layer_b
            pairs[Request(index_a, index_b)] = measures if is_in_window else without_cca
            if settings.noise_floor and distance_in_b == 0:
                pairs[Request(index_a, index_b, permuted=True)] = measures
    return pairs


def _layer_of_like_depth(layer: int, stack_size: int, other_size: int) -> int:
    """Finds the layer that is as far through another stack. A lone layer counts as the last."""
    if stack_size <= 1:
        return other_size - 1
    return round(layer * (other_size - 1) / (stack_size - 1))
