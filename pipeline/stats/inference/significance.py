"""Paired tests of scores, and their correction for multiple comparisons.

Two scores from the same bootstrap are subtracted draw by draw. The variance of those differences
gives a t-test. Where the scores count right answers, an exact sign-flip test must agree with it.
The p-values of a family of tests are then corrected by the method of Benjamini and Hochberg.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import lcm
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft, stats

from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.auroc import null_variance, rare_class_units
from pipeline.stats.inference.bootstrap import LEVEL, Bootstrap, Estimate, Intervals, interval
from pipeline.stats.inference.intervals import (
    SHARE,
    UNBOUNDED,
    Bounds,
    EffectiveSize,
    percentile_interval,
    share_interval,
)

# A smaller difference between two scores is only rounding.
_NO_DIFFERENCE = 1e-12


class Scores(NamedTuple):
    """Several scores on one test set, such as those of a probe at each layer."""

    draws: NDArray
    """The mean over seeds in each draw, as (draws + 1, scores)."""
    by_seed: NDArray
    """The estimate from each seed, as (scores, seeds)."""
    hits: NDArray | None = None
    """If the scores count right answers, those of each unit over all seeds, as (scores, units)."""
    class_units: NDArray | None = None
    """For an AUROC, how many units hold each class, as (classes,). The rare ones limit it."""
    sample: EffectiveSize | None = None
    """What the test set is worth. Without it, an interval may have no width."""
    bounds: Bounds = UNBOUNDED
    """The range of the metric."""

    def intervals(self) -> Intervals:
        """Return the estimates with Wilson's intervals for shares, or else percentile intervals."""
        if self.sample is None:
            return interval(self.draws)
        if self.bounds == SHARE:
            return share_interval(self.draws, self.sample)
        return percentile_interval(self.draws, self.sample.least, self.bounds)

    def estimate(self) -> Estimate:
        """Return the first score with its interval."""
        return self.intervals().first()

    def take(self, indices: Sequence[int]) -> "Scores":
        """Select some of the scores."""
        selection = list(indices)
        return self._replace(
            draws=self.draws[:, selection],
            by_seed=self.by_seed[selection],
            hits=None if self.hits is None else self.hits[selection],
        )

    def mean(self) -> "Scores":
        """Average the scores into one.

        The hits are added up, so compare the result only with a mean of equally many scores.
        """
        return self._replace(
            draws=self.draws.mean(1, keepdims=True),
            by_seed=self.by_seed.mean(0, keepdims=True),
            hits=None if self.hits is None else self.hits.sum(0, keepdims=True),
        )

    @property
    def seeds(self) -> int:
        """The number of seeds."""
        return int(self.by_seed.shape[1])

    @property
    def seed_spread(self) -> NDArray:
        """The sample standard deviation over seeds, as (scores,). It is NaN with one seed."""
        if self.seeds > 1:
            return np.asarray(self.by_seed.std(1, ddof=1))
        return np.full(len(self.by_seed), np.nan)


class Test(NamedTuple):
    """A difference, with its 95% interval and the two-sided p against no difference."""

    difference: float
    ci_low: float
    ci_high: float
    p: float


def paired_tests(a: Scores, b: Scores, bootstrap: Bootstrap) -> Iterator[Test]:
    """Test a − b for each score.

    Where both sides count right answers, p is the larger of the t-test's and the sign-flip test's.
    The t-test is too liberal where few answers differ, and the sign-flip test ignores the variation
    between seeds. So an interval can exclude zero although p is above 0.05.

    Args:
        a: The scores whose `sample`, `bounds` and `class_units` apply to the difference.
        b: As many scores, or a single one to compare them all with.
        bootstrap: The one that gave the draws of both.
    """
    differences = a.draws - b.draws
    p_values = _t_test(differences, bootstrap, _seed_variance(a, b), a.class_units)
    if a.hits is not None and b.hits is not None:
        # Hits are summed over seeds, so both sides are scaled to the same number of seeds.
        common_seeds = lcm(a.seeds, b.seeds)
        gaps = a.hits * (common_seeds // a.seeds) - b.hits * (common_seeds // b.seeds)
        exact_p_values = [sign_flip_test(np.rint(row).astype(int)) for row in gaps]
        p_values = np.maximum(p_values, exact_p_values)

    units = a.sample.least if a.sample else bootstrap.draw_size
    largest_difference = a.bounds[1] - a.bounds[0]
    bounds = (-largest_difference, largest_difference)
    value, low, high = percentile_interval(differences, units, bounds)
    return map(Test._make, zip(value, low, high, p_values.astype(float), strict=True))


def against_baselines(
    score: Scores, baselines: Mapping[str, Scores], bootstrap: Bootstrap, sign: int = 1
) -> tuple[str, Test]:
    """Test a score's margin over the strongest of its baselines.

    A lead must hold over every baseline, so its p is the largest of all the paired tests. Any one
    baseline may be ahead by luck, so the p of a deficit is multiplied by the number of baselines.

    Args:
        score: A single score.
        baselines: A single score for each, by name.
        bootstrap: The one that gave all their draws.
        sign: −1 if lower scores are better.

    Returns:
        The name of the strongest baseline, and the test of the score less that baseline.
    """
    tests = {}
    strengths = {}
    for name, baseline in baselines.items():
        tests[name] = next(paired_tests(score, baseline, bootstrap))
        strengths[name] = sign * baseline.draws[0, 0]
    strongest = pd.Series(strengths).fillna(-np.inf).idxmax()

    margin = tests[strongest]
    if margin.ci_low <= 0 <= margin.ci_high:
        # A verdict must never stand beside an interval that holds zero.
        p = 1.0
    elif sign * margin.difference > 0:
        p = max(test.p for test in tests.values() if np.isfinite(test.difference))
    else:
        p = min(1, margin.p * len(tests))
    return strongest, margin._replace(p=p)


class _SeedVariance(NamedTuple):
    """What the choice of seeds adds to the variance of a difference."""

    variance: NDArray
    """As (scores,), or a single zero if neither side has several seeds."""
    seeds: int
    """How many seeds it is estimated from."""


def _seed_variance(a: Scores, b: Scores) -> _SeedVariance:
    """Estimate the variance of the mean over seeds of a − b, as s² / seeds.

    Sides with equally many seeds are paired seed by seed. Otherwise their variances are added.
    """
    sides = [a.by_seed - b.by_seed] if a.seeds == b.seeds else [a.by_seed, b.by_seed]
    varying_sides = [side for side in sides if side.shape[1] > 1]
    variance = sum(side.var(1, ddof=1) / side.shape[1] for side in varying_sides)
    # A variance of zero needs no count, and 2 keeps its degrees of freedom from being zero.
    seeds = min((side.shape[1] for side in varying_sides), default=2)
    return _SeedVariance(np.asarray(variance), seeds)


def _t_test(
    differences: NDArray,
    bootstrap: Bootstrap,
    of_seeds: _SeedVariance,
    class_units: NDArray | None,
) -> NDArray:
    """Compute two-sided p-values from t = difference / √(unit variance + seed variance).

    Counting the draws beyond zero could give no p below 1 / draws. That is too coarse for a
    correction over hundreds of tests.

    Args:
        differences: As (draws + 1, scores).
        bootstrap: The one that gave the draws.
        of_seeds: The part of the variance that is due to seeds.
        class_units: For an AUROC, how many units hold each class, as (classes,).

    Returns:
        As (scores,). The p-value is 1 where the difference is zero or undefined.
    """
    seed_variance, seeds = of_seeds
    draw_variance = np.ma.masked_invalid(differences[1:]).var(0).filled(np.nan)
    # The draws resample the seeds too, and resampling n seeds shows (n − 1) / n of their variance.
    # The rest of the variance of the draws is due to the units.
    unit_variance = np.maximum(draw_variance - seed_variance * (seeds - 1) / seeds, 0)
    unit_variance = unit_variance * bootstrap.variance_factor
    unit_degrees = bootstrap.degrees_of_freedom
    if class_units is not None:
        # A few positives can agree by luck. So each side gets the variance that one more unit of
        # each class would add if it were ranked at random.
        unit_variance += 2 * null_variance(class_units**2)
        unit_degrees = min(unit_degrees, rare_class_units(class_units))

    variance = unit_variance + seed_variance
    distance = np.abs(differences[0])
    with np.errstate(invalid="ignore", divide="ignore"):
        degrees_of_freedom = _satterthwaite(unit_variance, unit_degrees, seed_variance, seeds - 1)
        degrees_of_freedom = np.where(variance > 0, degrees_of_freedom, unit_degrees)
        p_values = 2 * stats.t.sf(distance / np.sqrt(variance), degrees_of_freedom)
    return np.where(np.isnan(p_values) | (distance < _NO_DIFFERENCE), 1.0, p_values)


def _satterthwaite(
    first_variance: NDArray | float,
    first_degrees: float,
    second_variance: NDArray | float,
    second_degrees: float,
) -> NDArray | float:
    """Return Satterthwaite's degrees of freedom for a sum of two variances.

    They are (v₁ + v₂)² / (v₁² / ν₁ + v₂² / ν₂).
    """
    denominator = first_variance**2 / first_degrees + second_variance**2 / second_degrees
    return (first_variance + second_variance) ** 2 / denominator


def beyond_controls(
    score: NDArray, controls: NDArray, bootstrap: Bootstrap, is_share: bool = False
) -> Test:
    """Test whether a score stands out from its controls, by Student's t.

    Under the null hypothesis the score is just one more control. So it must stand out from the
    spread of the controls. Differing from their mean is not enough, because any one control does
    that, given enough items. With k controls whose variance is s², the excess has the variance

        the bootstrap's variance over items + s² (1 + 1 / k).

    Args:
        score: As (draws + 1,).
        controls: As (draws + 1, controls).
        bootstrap: The one that gave the draws.
        is_share: Whether the score is a share of right answers. A share is never certain, even if
            no answer changed.

    Returns:
        The test of the score less the mean of the controls. If nothing varies, the interval is NaN,
        and p is 1 for no excess and 0 for any other.
    """
    excess_draws = score - controls.mean(1)
    excess = excess_draws[0]
    control_count = controls.shape[1]
    item_variance = np.nanvar(excess_draws[1:]) * bootstrap.variance_factor
    if is_share:
        # With no change among n units, Wilson's interval reaches about z² / n, which is z standard
        # errors of z / n.
        z = stats.norm.ppf((1 + LEVEL) / 2)
        item_variance = max(item_variance, (z / bootstrap.units) ** 2)
    control_variance = controls[0].var(ddof=1) * (1 + 1 / control_count)
    variance = item_variance + control_variance
    if not variance > 0:
        p = 1.0 if abs(excess) < _NO_DIFFERENCE else 0.0
        return Test(excess, np.nan, np.nan, p)

    degrees_of_freedom = _satterthwaite(
        item_variance, bootstrap.degrees_of_freedom, control_variance, control_count - 1
    )
    student = stats.t(degrees_of_freedom, scale=variance**0.5)
    low, high = excess + np.array(student.interval(LEVEL))
    return Test(excess, low, high, 2 * student.sf(abs(excess)))


def sign_flip_test(gaps: NDArray) -> float:
    """Compute the exact two-sided p of a sum, if each term could as well have the other sign.

    With gaps of ±1 this is McNemar's test. Let S be the total size of the gaps that come out
    positive. A gap of size g adds 0 or g to it, so the Fourier transform of its distribution is the
    product of (1 + exp(−2iθg)) / 2 = exp(−iθg) cos(θg) over the gaps. The distribution is computed
    from that, so a p below about 1e-15 is rounding error.

    Args:
        gaps: Whole numbers, as (units,). Each is one side's right answers less the other's.
    """
    sizes, counts = np.unique(np.abs(gaps[gaps != 0]), return_counts=True)
    total_size = int(sizes @ counts)
    length = fft.next_fast_len(total_size + 1, real=True)
    angles = np.pi * np.arange(length // 2 + 1) / length
    spectrum = np.exp(-1j * total_size * angles)
    for size, count in zip(sizes, counts, strict=True):
        spectrum *= np.cos(size * angles) ** count
    probabilities = fft.irfft(spectrum, length)

    # The sum of the gaps is 2 S − total_size, and the distribution of S is symmetric.
    tail_end = (total_size - abs(gaps.sum())) // 2
    return float(np.clip(2 * probabilities[: tail_end + 1].sum(), 0, 1))


def benjamini_hochberg(p: NDArray) -> NDArray:
    """Turn the p-values of one family into q-values, which control the false discovery rate."""
    return np.asarray(stats.false_discovery_control(np.asarray(p, float), method="bh"))


def family_q_values(tests: pd.DataFrame, family: list[str], column: str = "p") -> pd.Series:
    """Compute the q-value of each test within its family.

    Args:
        tests: One row for each test.
        family: The columns whose values the tests of one family share.
        column: The column of p-values.
    """
    if tests.empty:
        return tests[column].astype(float)
    families = tests.astype({column: float}).groupby(family)
    return families[column].transform(benjamini_hochberg)


def with_q_values(tests: pd.DataFrame, family: list[str]) -> pd.DataFrame:
    """Add the columns `q` and `significant` to tests that have `p`. See `family_q_values`."""
    q_values = family_q_values(tests, family)
    return tests.assign(q=q_values, significant=q_values < ALPHA)


def not_shown_worse(layers: Scores, best: Scores) -> list[int]:
    """Find the layers whose paired interval against the best one is not wholly below zero.

    This is not corrected for the number of layers, and does not show that they are as good.

    Returns:
        Indices into `layers`.
    """
    upper_ends = interval(layers.draws - best.draws).high
    return list(np.flatnonzero(upper_ends >= -_NO_DIFFERENCE).tolist())


def layer_sensitivity(gains: NDArray) -> float:
    """Measure how much a gain varies over the layers (Zhou et al. 2024).

    It is the population standard deviation of `gains` (layers,), without the largest and the
    smallest. With fewer than four layers it is NaN.
    """
    if len(gains) < 4:
        return np.nan
    return float(np.sort(gains)[1:-1].std())
