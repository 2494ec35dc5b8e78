"""The value, interval and test of each cell of a map.

A value is the mean effect of a patch, divided by the mean gap between clean and corrupt. Where that
gap is small or uncertain, the ratio would be noise magnified, and none is given.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.patching.stored import GAP_ALPHA, LEAST_GAP, LEAST_TESTED_PAIRS
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.ratios import mean_tests, ratio_intervals
from pipeline.stats.inference.significance import Test

# A smaller mean effect is the rounding of float32.
_ROUNDING = 1e-4


class PairSample:
    """Some pairs, with their gap between the clean and the corrupt prompt.

    Args:
        pairs: With `item`, `group`, `clean` and `corrupt`, as `stored.py` describes them.
        draws: The size of the bootstrap, for the tests that need one.
    """

    def __init__(self, pairs: pd.DataFrame, draws: int = 0) -> None:
        self.items = pairs["item"].to_numpy()
        self.gaps = (pairs["clean"] - pairs["corrupt"]).to_numpy(float)
        self.bootstrap = Bootstrap(self.items, draws, groups=pairs["group"].to_numpy())

    def test_mean(self, values: NDArray) -> Test:
        """Test the mean of one value a pair against zero."""
        tests = mean_tests(values[None], self.items, self.bootstrap)
        return Test(*(float(field[0]) for field in tests))

    @cached_property
    def gap(self) -> Test:
        return self.test_mean(self.gaps)

    @property
    def has_ratio(self) -> bool:
        """Whether the gap is large and certain enough to divide by."""
        if abs(self.gap.difference) < LEAST_GAP:
            return False
        if self.bootstrap.units < LEAST_TESTED_PAIRS:
            # So few pairs can pass no test, so it is enough that their gaps do not cancel out.
            return bool(abs(self.gap.difference) > np.abs(self.gaps).mean() / 2)
        return self.gap.p < GAP_ALPHA

    def score(self, effects: NDArray, is_trivial: NDArray | bool = False) -> pd.DataFrame:
        """Give each row of `effects` (patches, pairs) its value, interval, mean effect and p.

        A trivial patch is not tested, and its p is NaN.
        """
        tests = mean_tests(effects, self.items, self.bootstrap)
        scores = pd.DataFrame(
            {"value": np.nan, "ci_low": np.nan, "ci_high": np.nan}, range(len(effects))
        )
        p = np.ones(len(effects))
        if self.has_ratio:
            scores[:] = np.transpose(
                ratio_intervals(effects, self.gaps, self.items, self.bootstrap)
            )
            is_testable = scores["ci_low"].notna() & (np.abs(tests.value) > _ROUNDING)
            p = np.where(is_testable, tests.p, 1)
        return scores.assign(effect=tests.value, p=np.where(is_trivial, np.nan, p))
