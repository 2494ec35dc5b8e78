"""Which measures are taken between which layers."""

from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement, product

from pipeline.analyses.similarity.compute.cells import Request, measure_of
from pipeline.analyses.similarity.settings import SimilaritySettings


def pairs_to_compare(
    sizes: Sequence[int], measures: Sequence[str], settings: SimilaritySettings
) -> dict[Request, Sequence[str]]:
    """From the number of layers in each stack. Layers are counted through all the stacks.

    The noise floor depends on the widths and spectra, so pairs of like depth stand for the rest.
    """
    starts, window = [0, *accumulate(sizes)], settings.cca_window
    cheap = [name for name in measures if not measure_of(name).decomposes]
    asked: dict[Request, Sequence[str]] = {}
    for a, b in combinations_with_replacement(range(len(sizes)), 2):
        for i, j in product(range(sizes[a]), range(sizes[b])):
            if a == b and i > j:
                continue
            apart = abs(j - _of_like_depth(i, sizes[a], sizes[b]))
            back = abs(i - _of_like_depth(j, sizes[b], sizes[a]))
            is_near = window is None or min(apart, back) <= window
            asked[Request(starts[a] + i, starts[b] + j)] = measures if is_near else cheap
            if settings.noise_floor and not apart:
                asked[Request(starts[a] + i, starts[b] + j, True)] = measures
    return asked


def _of_like_depth(at: int, own: int, other: int) -> int:
    return round(at * (other - 1) / (own - 1)) if own > 1 else other - 1
