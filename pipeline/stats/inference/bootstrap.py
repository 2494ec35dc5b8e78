"""A bootstrap over the test set and over the probes' seeds.

The bootstrap resamples units. A unit is a sentence with all its examples, or a whole group of
sentences, such as a document, if there are enough groups. A draw is stored as the number of times
that each unit was drawn, so a sum in every draw is one matrix product.

Every result has the draws on its first axis, as (draws + 1, ...). Row 0 takes each unit once, and
so is the estimate itself.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.splitting.folds import MIN_GROUPS

DRAWS = 1000
LEVEL = 0.95
# Where one group outweighs all others, its degrees of freedom approach zero. No number of draws
# could show so much uncertainty, so they have a floor.
_MIN_DEGREES_OF_FREEDOM = 3
# One fold's test rows train the other folds, so their errors go together. That is worst on noise,
# where the pooled score has about this many times the variance that independent rows would give.
_FOLD_VARIANCE = 1.5
# Units and seeds are drawn from separate streams of random numbers.
_UNIT_STREAM = 0
_SEED_STREAM = 1
# A product converts the counts to floats. Doing that a part at a time bounds the memory.
_PRODUCT_BLOCKS = 8


class Bootstrap:
    """A fixed set of draws from a test set.

    Scores that use the same bootstrap use the same draws, so their differences are paired. An
    interval is widened by drawing fewer units than there are, which is done for groups and folds.

    Args:
        sentences: The sentence of each example, as (examples,).
        draws: The number of draws.
        seed: It decides the draws.
        groups: The group of each example, as (examples,). With `MIN_GROUPS` or more, whole groups
            are drawn.
        cross_validated: Whether the examples are the pooled test rows of several folds.

    Attributes:
        sentences: The distinct sentences, sorted.
        groups: The number of groups, or of sentences if no groups were given.
        units: The number of units.
        drawn: How many units a draw takes. The test set is worth that many independent ones.
        degrees_of_freedom: Those of a variance that is estimated from the units.
        variance_factor: The variance of the draws times this is an unbiased variance for a t-test.
            It undoes the widening for groups, which the degrees of freedom stand in for. It keeps
            the widening for folds.
    """

    def __init__(
        self,
        sentences: NDArray,
        draws: int = DRAWS,
        seed: int = 0,
        groups: NDArray | None = None,
        cross_validated: bool = False,
    ) -> None:
        self.draws = draws
        self.seed = seed
        self.sentences, first_examples = np.unique(sentences, return_index=True)
        sentence_count = len(self.sentences)
        if groups is None:
            group_of_sentence = np.arange(sentence_count)
        else:
            group_of_sentence = pd.factorize(groups[first_examples])[0]
        self.groups = int(group_of_sentence.max()) + 1

        if MIN_GROUPS <= self.groups < sentence_count:
            self._unit_of_sentence = group_of_sentence
            self.units = self.groups
            group_sizes = np.bincount(self._units_of(sentences))
            self.degrees_of_freedom = _group_degrees_of_freedom(group_sizes)
            drawn = _groups_to_draw(self.groups, self.degrees_of_freedom)
        else:
            self._unit_of_sentence = np.arange(sentence_count)
            self.units = sentence_count
            self.degrees_of_freedom = max(1, sentence_count - 1)
            drawn = sentence_count

        self.variance_factor = (
            drawn / self.units * (self.degrees_of_freedom + 1) / self.degrees_of_freedom
        )
        if cross_validated:
            drawn = max(1, round(drawn / _FOLD_VARIANCE))
        self.draw_size = drawn
        self._counts = self._draw_counts(self.units, drawn, _UNIT_STREAM)

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame], draws: int = DRAWS) -> Self:
        """Make one bootstrap that serves the examples of all these tables.

        Args:
            tables: Each has the column `sentence`, and may have `group` and `fold`. Groups count
                only if every table has them.
            draws: The number of draws.
        """
        sentences = np.concatenate([table["sentence"] for table in tables])
        groups = None
        if all("group" in table for table in tables):
            groups = np.concatenate([table["group"] for table in tables])
        has_folds = any("fold" in table and table["fold"].any() for table in tables)
        return cls(sentences, draws, groups=groups, cross_validated=has_folds)

    def _draw_counts(self, population: int, sample_size: int, stream: int) -> NDArray:
        """Draw with replacement, and count each member's draws, as (draws + 1, population)."""
        random = np.random.default_rng([self.seed, stream])
        counts = np.ones((self.draws + 1, population), np.uint16)
        for row in counts[1:]:
            members = random.integers(population, size=sample_size)
            row[:] = np.bincount(members, minlength=population)
        return counts

    def _units_of(self, sentences: NDArray) -> NDArray:
        """Return the unit of each example, given its sentence."""
        return np.asarray(self._unit_of_sentence[np.searchsorted(self.sentences, sentences)])

    def weights(self, sentences: NDArray) -> NDArray:
        """Return how often each example is drawn, as (examples, draws + 1)."""
        return np.ascontiguousarray(self._counts.T[self._units_of(sentences)])

    def _sum_by_unit(self, values: NDArray, sentences: NDArray) -> tuple[NDArray, NDArray]:
        """Add up `values`, of shape (..., examples), within each unit that has an example.

        Returns:
            Those units, and their sums as (scores, those units). The leading axes are flattened.
        """
        units = self._units_of(sentences)
        order = np.argsort(units, kind="stable")
        present_units, starts = np.unique(units[order], return_index=True)
        sorted_values = np.reshape(values, (-1, len(sentences)))[:, order]
        return present_units, np.add.reduceat(sorted_values, starts, 1, float)

    def totals(self, values: NDArray, sentences: NDArray) -> NDArray:
        """Add up `values` within each unit, from (scores, examples) to (scores, units)."""
        totals = np.zeros((len(values), self.units))
        present_units, unit_sums = self._sum_by_unit(values, sentences)
        totals[:, present_units] = unit_sums
        return totals

    def sums(self, values: NDArray, sentences: NDArray) -> NDArray:
        """Add up `values` in each draw, from (..., examples) to (draws + 1, ...).

        A draw may take fewer units than row 0 has, so only ratios of these sums are meaningful.
        """
        present_units, unit_sums = self._sum_by_unit(values, sentences)
        counts = self._counts
        if len(present_units) != self.units:
            counts = counts[:, present_units]
        blocks = np.array_split(counts, _PRODUCT_BLOCKS)
        sums = np.concatenate([block @ unit_sums.T for block in blocks])
        return sums.reshape(self.draws + 1, *np.shape(values)[:-1])

    def ratio(self, numerator: NDArray, denominator: NDArray, sentences: NDArray) -> NDArray:
        """Divide one sum over the examples by another, in each draw.

        Args:
            numerator: As (..., examples).
            denominator: As (examples,), or with the first of the numerator's leading axes too.
            sentences: The sentence of each example, as (examples,).

        Returns:
            The ratios, as (draws + 1, ...). They are not finite where the denominator sums to 0.
        """
        numerator_sums = self.sums(numerator, sentences)
        denominator_sums = self.sums(denominator, sentences)
        missing_axes = (1,) * (numerator_sums.ndim - denominator_sums.ndim)
        denominator_sums = denominator_sums.reshape(denominator_sums.shape + missing_axes)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio: NDArray = numerator_sums / denominator_sums
        return ratio

    def mean(self, values: NDArray, sentences: NDArray) -> NDArray:
        """Average `values` in each draw, from (..., examples) to (draws + 1, ...)."""
        return self.ratio(values, np.ones(len(sentences)), sentences)

    def over_seeds(self, draws: NDArray) -> NDArray:
        """Average over seeds, from (draws + 1, ..., seeds) to (draws + 1, ...).

        Each draw resamples the seeds too, so seeds that disagree widen the interval.
        """
        seeds = draws.shape[-1]
        if seeds > 1:
            counts = self._draw_counts(seeds, seeds, _SEED_STREAM)
        else:
            counts = np.ones((len(draws), 1))
        means: NDArray = np.einsum("d...s,ds->d...", draws, counts / seeds)
        return means


def _group_degrees_of_freedom(sizes: NDArray) -> float:
    """Return one less than the number of equal groups that groups of these sizes are worth.

    That number is (Σ size)² / Σ size².
    """
    equal_groups = sizes.sum() ** 2 / (sizes @ sizes)
    degrees_of_freedom: float = max(_MIN_DEGREES_OF_FREEDOM, equal_groups - 1)
    return degrees_of_freedom


def _groups_to_draw(groups: int, degrees_of_freedom: float) -> int:
    """Return how many groups a draw must take for its percentile interval to match Student's.

    Drawing all of a few groups gives too narrow an interval. With ν degrees of freedom, the draws
    show only ν / (ν + 1) of the variance, and reach the normal quantile z where Student's t is due.
    Drawing the share ν / (ν + 1) × (z / t)² of the groups makes up for both.
    """
    upper_tail = (1 + LEVEL) / 2
    quantile_ratio = stats.norm.ppf(upper_tail) / stats.t.ppf(upper_tail, degrees_of_freedom)
    share = degrees_of_freedom / (degrees_of_freedom + 1) * quantile_ratio**2
    groups_to_draw: int = round(share * groups)
    return groups_to_draw


class Estimate(NamedTuple):
    """One score with its 95% interval."""

    value: float
    ci_low: float
    ci_high: float


class Intervals(NamedTuple):
    """Several scores with their 95% intervals. Each field has the shape (scores,)."""

    value: NDArray
    low: NDArray
    high: NDArray

    def first(self) -> Estimate:
        """Return the first score with its interval."""
        return Estimate(float(self.value[0]), float(self.low[0]), float(self.high[0]))


def interval(draws: NDArray) -> Intervals:
    """Take the estimates and their percentile intervals from draws of shape (draws + 1, scores).

    Draws in which a score is not finite are left out. If the estimate itself is not finite, it and
    both its ends are NaN.
    """
    resamples = np.where(np.isfinite(draws[1:]), draws[1:], np.nan)
    # NumPy would warn of a score that has no finite draw.
    resamples[:, np.isnan(resamples).all(0)] = 0
    # `nanquantile` is much slower, so it is used only where it is needed.
    quantile = np.nanquantile if np.isnan(resamples).any() else np.quantile
    low, high = quantile(resamples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    is_defined = np.isfinite(draws[0])
    return Intervals(
        value=np.where(is_defined, draws[0], np.nan),
        low=np.where(is_defined, low, np.nan),
        high=np.where(is_defined, high, np.nan),
    )


def estimate(draws: NDArray) -> Estimate:
    """Take one estimate and its percentile interval from draws of shape (draws + 1,)."""
    return interval(draws[:, None]).first()


def wilson(correct: int, items: int) -> Estimate:
    """Give a share of independent items Wilson's interval.

    A bootstrap would not do, because its interval for 24 right answers out of 24 has no width.
    """
    low, high = stats.binomtest(correct, items).proportion_ci(LEVEL, method="wilson")
    return Estimate(correct / items, low, high)
