"""A bootstrap over sentences and seeds. Row 0 of every result is the estimate itself."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

DRAWS = 1000
LEVEL = 0.95


class Bootstrap:
    """Scores that share one of these share their draws, so their differences are paired."""

    def __init__(self, sentences: NDArray, draws: int = DRAWS, seed: int = 0) -> None:
        self.sentences, self.draws, self.seed = np.unique(sentences), draws, seed
        self._counts = self._resample(len(self.sentences), stream=0)

    def _resample(self, size: int, stream: int) -> NDArray:
        random = np.random.default_rng([self.seed, stream])
        counts = np.ones((self.draws + 1, size), np.uint16)
        for row in counts[1:]:
            row[:] = np.bincount(random.integers(size, size=size), minlength=size)
        return counts

    def sums(self, values: NDArray, sentences: NDArray) -> NDArray:
        """Each draw's sum of `values` (..., examples), as (draws + 1, ...).

        A sentence's words go together.
        """
        order = np.argsort(sentences, kind="stable")
        present, starts = np.unique(sentences[order], return_index=True)
        flat = np.reshape(values, (-1, len(sentences)))[:, order]
        totals = np.zeros((len(flat), len(self.sentences)))
        totals[:, np.searchsorted(self.sentences, present)] = np.add.reduceat(
            flat, starts, 1, float
        )
        sums = np.concatenate([block @ totals.T for block in np.array_split(self._counts, 8)])
        return sums.reshape(self.draws + 1, *np.shape(values)[:-1])

    def ratio(self, numerator: NDArray, denominator: NDArray, sentences: NDArray) -> NDArray:
        above = self.sums(numerator, sentences)
        below = self.sums(denominator, sentences)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio: NDArray = above / below.reshape(below.shape + (1,) * (above.ndim - below.ndim))
        return ratio

    def mean(self, values: NDArray, sentences: NDArray) -> NDArray:
        return self.ratio(values, np.ones(len(sentences)), sentences)

    def over_seeds(self, draws: NDArray) -> NDArray:
        """Averages the last axis, resampling it too."""
        seeds = draws.shape[-1]
        counts = self._resample(seeds, stream=1) if seeds > 1 else np.ones((len(draws), 1))
        averaged: NDArray = np.einsum("d...s,ds->d...", draws, counts / seeds)
        return averaged


def interval(draws: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The estimate and its percentile interval, leaving out draws in which it is undefined."""
    resampled = np.where(np.isfinite(draws[1:]), draws[1:], np.nan)
    resampled[:, np.isnan(resampled).all(0)] = 0
    quantile = np.nanquantile if np.isnan(resampled).any() else np.quantile
    low, high = quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    defined = np.isfinite(draws[0])
    value, low, high = (np.where(defined, part, np.nan) for part in (draws[0], low, high))
    return value, low, high


class Estimate(NamedTuple):
    value: float
    ci_low: float
    ci_high: float


def estimate(draws: NDArray) -> Estimate:
    """As `interval`, for the draws of one score."""
    return Estimate(*(float(part[0]) for part in interval(draws[:, None])))
