"""Paired tests from bootstrap draws, and their correction."""

from collections.abc import Iterator, Mapping, Sequence
from math import lcm
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft, stats

from pipeline.stats.inference.auroc import null_variance, rare_count
from pipeline.stats.inference.bootstrap import LEVEL, Bootstrap, Estimate, interval
from pipeline.stats.inference.intervals import (
    SHARE,
    UNBOUNDED,
    Bounds,
    Sample,
    percentile_interval,
    share_interval,
)
from pipeline.store.scores import ALPHA


class Scores(NamedTuple):
    """Some scores on one test set, such as a probe's at each layer."""

    draws: NDArray
    """(draws + 1, scores), averaged over seeds."""
    by_seed: NDArray
    """(scores, seeds)."""
    hits: NDArray | None = None
    """If a score counts right answers: (scores, the bootstrap's units), summed over seeds."""
    holders: NDArray | None = None
    """For AUROC, how many of those units hold each class. It rests on the fewest."""
    sample: Sample | None = None
    """What the test set is worth, without which an interval may have no width."""
    bounds: Bounds = UNBOUNDED

    def intervals(self) -> tuple[NDArray, NDArray, NDArray]:
        """The estimates, and the lower and upper ends of their intervals."""
        if self.sample is None:
            return interval(self.draws)
        if self.bounds == SHARE:
            return share_interval(self.draws, self.sample)
        return percentile_interval(self.draws, self.sample.least, self.bounds)

    def estimate(self) -> Estimate:
        """As `intervals`, for the first score."""
        return Estimate(*(float(part[0]) for part in self.intervals()))

    def take(self, places: Sequence[int]) -> "Scores":
        at = list(places)
        hits = None if self.hits is None else self.hits[at]
        return self._replace(draws=self.draws[:, at], by_seed=self.by_seed[at], hits=hits)

    def mean(self) -> "Scores":
        """Only for comparing with a mean of as many."""
        hits = None if self.hits is None else self.hits.sum(0, keepdims=True)
        draws, by_seed = self.draws.mean(1, keepdims=True), self.by_seed.mean(0, keepdims=True)
        return self._replace(draws=draws, by_seed=by_seed, hits=hits)

    @property
    def seeds(self) -> int:
        return int(self.by_seed.shape[1])

    @property
    def seed_spread(self) -> NDArray:
        unknown = np.full(len(self.by_seed), np.nan)
        return np.asarray(self.by_seed.std(1, ddof=1)) if self.seeds > 1 else unknown


class Test(NamedTuple):
    difference: float
    ci_low: float
    ci_high: float
    p: float


def paired_tests(a: Scores, b: Scores, bootstrap: Bootstrap) -> Iterator[Test]:
    """Of a − b. Where answers are counted, p is the larger of the t-test's and the exact one's.

    The first is liberal where few answers differ, and the second knows nothing of seeds.
    """
    differences = a.draws - b.draws
    p = _t_test(differences, bootstrap, *_seed_variance(a, b), a.holders)
    if a.hits is not None and b.hits is not None:
        both = lcm(a.seeds, b.seeds)
        gaps = a.hits * (both // a.seeds) - b.hits * (both // b.seeds)
        p = np.maximum(p, [sign_flip_test(np.rint(row).astype(int)) for row in gaps])
    units = a.sample.least if a.sample else bootstrap.drawn
    reach = a.bounds[1] - a.bounds[0]
    ends = percentile_interval(differences, units, (-reach, reach))
    return map(Test._make, zip(*ends, p.astype(float), strict=True))


def against_baselines(
    score: Scores, baselines: Mapping[str, Scores], bootstrap: Bootstrap, sign: int = 1
) -> tuple[str, Test]:
    """The strongest baseline's name, and the test of the score's margin over it.

    A lead must hold over every baseline, so its p is the largest of theirs. Any one baseline may
    be ahead by luck, so the p of a deficit is multiplied by their number.

    Args:
        score: A single one, as is each baseline.
        baselines: By name.
        bootstrap: The one that they share.
        sign: −1 if lower scores are better.
    """
    tests = {name: next(paired_tests(score, other, bootstrap)) for name, other in baselines.items()}
    merits = pd.Series({name: sign * other.draws[0, 0] for name, other in baselines.items()})
    strongest = merits.fillna(-np.inf).idxmax()
    test = tests[strongest]
    if sign * test.difference > 0:
        p = max(other.p for other in tests.values() if np.isfinite(other.difference))
    else:
        p = min(1, test.p * len(tests))
    # A verdict must never stand beside an interval that holds zero.
    return strongest, test._replace(p=1.0 if test.ci_low <= 0 <= test.ci_high else p)


def _seed_variance(a: Scores, b: Scores) -> tuple[NDArray, int]:
    """What seeds add to the variance of the difference, and how many it is known from."""
    sides = [a.by_seed - b.by_seed] if a.seeds == b.seeds else [a.by_seed, b.by_seed]
    sides = [side for side in sides if side.shape[1] > 1]
    variance = sum(side.var(1, ddof=1) / side.shape[1] for side in sides)
    return np.asarray(variance), min((side.shape[1] for side in sides), default=2)


def _t_test(
    differences: NDArray,
    bootstrap: Bootstrap,
    of_seeds: NDArray,
    seeds: int,
    holders: NDArray | None,
) -> NDArray:
    """Two-sided, from the bootstrap's standard error, with Satterthwaite's degrees of freedom.

    Counting draws could give no p below 1/draws, too coarse to correct over hundreds of cells.
    """
    drawn = np.ma.masked_invalid(differences[1:]).var(0).filled(np.nan)
    # Resampling n seeds shows only (n − 1) / n of their variance.
    of_units = np.maximum(drawn - of_seeds * (seeds - 1) / seeds, 0) * bootstrap.variance_factor
    units = bootstrap.freedom
    if holders is not None:
        # A few positives can agree by luck. One more of each class, ranked at random, cannot.
        of_units += 2 * null_variance(holders**2)
        units = min(units, rare_count(holders))
    variance = of_units + of_seeds
    with np.errstate(invalid="ignore", divide="ignore"):
        freedom = variance**2 / (of_units**2 / units + of_seeds**2 / (seeds - 1))
        ratio = np.abs(differences[0]) / np.sqrt(variance)
        p = 2 * stats.t.sf(ratio, np.where(variance > 0, freedom, units))
    return np.where(np.isnan(p) | (np.abs(differences[0]) < 1e-12), 1.0, p)


def beyond_controls(
    own: NDArray, controls: NDArray, bootstrap: Bootstrap, is_share: bool = False
) -> Test:
    """Of a score (draws + 1,) less the mean of its controls (draws + 1, controls).

    Where nothing is special, the score is one more control. So it must stand out from their
    spread, and not only from their mean, which any one direction does given enough items.

    A share of right answers is never certain, even if no answer changed. Any other score that is
    the same in every draw gets no interval.
    """
    excess, count = own - controls.mean(1), controls.shape[1]
    of_items = np.nanvar(excess[1:]) * bootstrap.variance_factor
    if is_share:
        # With no change among n units, Wilson's interval reaches about 1.96² / n.
        of_items = max(of_items, (stats.norm.ppf((1 + LEVEL) / 2) / bootstrap.units) ** 2)
    of_controls = controls[0].var(ddof=1) * (1 + 1 / count)
    if not (variance := of_items + of_controls) > 0:
        return Test(excess[0], np.nan, np.nan, float(abs(excess[0]) < 1e-12))
    freedom = variance**2 / (of_items**2 / bootstrap.freedom + of_controls**2 / (count - 1))
    student = stats.t(freedom, scale=variance**0.5)
    low, high = excess[0] + np.array(student.interval(LEVEL))
    return Test(excess[0], low, high, 2 * student.sf(abs(excess[0])))


def sign_flip_test(gaps: NDArray) -> float:
    """The exact two-sided p of a sum of whole numbers, if each could as well have the other sign.

    With gaps of ±1 it is McNemar's test. The distribution comes from its Fourier transform, so a
    p below about 1e-15 is rounding error.
    """
    sizes, counts = np.unique(np.abs(gaps[gaps != 0]), return_counts=True)
    total = int(sizes @ counts)
    length = fft.next_fast_len(total + 1, real=True)
    angles = np.pi * np.arange(length // 2 + 1) / length
    spectrum = np.exp(-1j * total * angles)
    for size, count in zip(sizes, counts, strict=True):
        spectrum *= np.cos(size * angles) ** count
    # Of the sum of the gaps that come out positive.
    masses = fft.irfft(spectrum, length)
    return float(np.clip(2 * masses[: (total - abs(gaps.sum())) // 2 + 1].sum(), 0, 1))


def benjamini_hochberg(p: NDArray) -> NDArray:
    return np.asarray(stats.false_discovery_control(np.asarray(p, float), method="bh"))


def corrected_p(tests: pd.DataFrame, family: list[str], column: str = "p") -> pd.Series:
    """The q-values of `column`. The tests that are corrected together share `family`."""
    if tests.empty:
        return tests[column].astype(float)
    return tests.astype({column: float}).groupby(family)[column].transform(benjamini_hochberg)


def corrected(tests: pd.DataFrame, family: list[str]) -> pd.DataFrame:
    """Adds q and the verdict."""
    q = corrected_p(tests, family)
    return tests.assign(q=q, significant=q < ALPHA)


def not_shown_worse(layers: Scores, best: Scores) -> list[int]:
    """The layers whose paired interval against the best does not lie wholly below zero."""
    _, _, high = interval(layers.draws - best.draws)
    return list(np.flatnonzero(high >= -1e-12).tolist())


def layer_sensitivity(gains: NDArray) -> float:
    """The standard deviation over layers, without the largest and smallest (Zhou et al. 2024)."""
    return float(np.sort(gains)[1:-1].std()) if len(gains) > 3 else np.nan
