"""A bootstrap over seeds, and sentences or their groups. Row 0 of every result is the estimate."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.splitting.folds import MIN_GROUPS

DRAWS = 1000
LEVEL = 0.95
# Where one group outweighs all others, no number of draws can show its uncertainty.
_MIN_FREEDOM = 3
# One fold's test rows train the others, so their errors go together. On noise, where that is
# worst, the pooled score has about this many times the variance of independent rows.
_FOLD_VARIANCE = 1.5


class Bootstrap:
    """Scores that share one of these share their draws, so their differences are paired.

    It draws units: whole `groups` where there are enough, or else sentences.
    """

    def __init__(
        self,
        sentences: NDArray,
        draws: int = DRAWS,
        seed: int = 0,
        groups: NDArray | None = None,
        cross_validated: bool = False,
    ) -> None:
        self.sentences, first = np.unique(sentences, return_index=True)
        self.draws, self.seed = draws, seed
        self._unit_of = np.arange(len(first))
        self.units = drawn = len(first)
        self.freedom: float = max(1, self.units - 1)
        group_of = self._unit_of if groups is None else pd.factorize(groups[first])[0]
        self.groups = int(group_of.max()) + 1
        if MIN_GROUPS <= self.groups < self.units:
            self._unit_of, self.units = group_of, self.groups
            drawn, self.freedom = _fewer(np.bincount(self._units(sentences)))
        # From the variance of the draws to that of the estimate.
        self.variance_factor = drawn / self.units * (self.freedom + 1) / self.freedom
        if cross_validated:
            drawn = max(1, round(drawn / _FOLD_VARIANCE))
        self.drawn = drawn
        """As many independent units as these are worth."""
        self._counts = self._resample(self.units, drawn, stream=0)

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame], draws: int = DRAWS) -> Self:
        """For the examples of any of these tables."""
        grouped = all("group" in table for table in tables)
        groups = np.concatenate([table["group"] for table in tables]) if grouped else None
        folded = any("fold" in table and table["fold"].any() for table in tables)
        sentences = np.concatenate([table["sentence"] for table in tables])
        return cls(sentences, draws, groups=groups, cross_validated=folded)

    def _resample(self, size: int, drawn: int, stream: int) -> NDArray:
        random = np.random.default_rng([self.seed, stream])
        counts = np.ones((self.draws + 1, size), np.uint16)
        for row in counts[1:]:
            row[:] = np.bincount(random.integers(size, size=drawn), minlength=size)
        return counts

    def _units(self, sentences: NDArray) -> NDArray:
        return np.asarray(self._unit_of[np.searchsorted(self.sentences, sentences)])

    def weights(self, sentences: NDArray) -> NDArray:
        """How often each example is drawn, as (examples, draws + 1)."""
        return np.ascontiguousarray(self._counts.T[self._units(sentences)])

    def _present(self, values: NDArray, sentences: NDArray) -> tuple[NDArray, NDArray]:
        """The units that have examples, and the sums of `values` in them, as (-1, units)."""
        units = self._units(sentences)
        order = np.argsort(units, kind="stable")
        present, starts = np.unique(units[order], return_index=True)
        flat = np.reshape(values, (-1, len(sentences)))[:, order]
        return present, np.add.reduceat(flat, starts, 1, float)

    def totals(self, values: NDArray, sentences: NDArray) -> NDArray:
        """From (scores, examples) to the sum in each unit, as (scores, units)."""
        totals = np.zeros((len(values), self.units))
        present, sums = self._present(values, sentences)
        totals[:, present] = sums
        return totals

    def sums(self, values: NDArray, sentences: NDArray) -> NDArray:
        """Each draw's sum of `values` (..., examples), as (draws + 1, ...). Only for ratios."""
        present, totals = self._present(values, sentences)
        counts = self._counts if len(present) == self.units else self._counts[:, present]
        sums = np.concatenate([block @ totals.T for block in np.array_split(counts, 8)])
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
        counts = self._resample(seeds, seeds, stream=1) if seeds > 1 else np.ones((len(draws), 1))
        averaged: NDArray = np.einsum("d...s,ds->d...", draws, counts / seeds)
        return averaged


def _fewer(sizes: NDArray) -> tuple[int, float]:
    """How many of the groups with these sizes to draw, and their degrees of freedom.

    Drawing them all gives too narrow an interval when they are few. Drawing fewer widens it to
    Student's, for as many equal groups as these are worth.
    """
    freedom = max(_MIN_FREEDOM, sizes.sum() ** 2 / (sizes @ sizes) - 1)
    edge = (1 + LEVEL) / 2
    share = freedom / (freedom + 1) * (stats.norm.ppf(edge) / stats.t.ppf(edge, freedom)) ** 2
    return round(share * len(sizes)), freedom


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


def wilson(correct: int, items: int) -> Estimate:
    """For a share of items, since a bootstrap of 24 out of 24 has no width."""
    low, high = stats.binomtest(correct, items).proportion_ci(LEVEL, method="wilson")
    return Estimate(correct / items, low, high)
