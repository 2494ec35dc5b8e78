"""Tests whether a change in a model's behaviour stands out from the changes that controls made."""

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.significance import Test, beyond_controls


def excess_over_controls(
    change: NDArray, controls: NDArray, bootstrap: Bootstrap, is_share: bool = False
) -> Test:
    """Test a change against its controls, both as it is and by its square root.

    Harm grows with the square of a disturbance. So the harms of the controls have a long tail,
    which a few controls seldom show. Their roots are nearer to normal. Both tests are those of
    `beyond_controls`, and the larger p counts.

    Args:
        change: The score less that of the unaltered model, as (draws + 1,).
        controls: The same for each control, as (draws + 1, controls).
        bootstrap: The one that gave the draws.
        is_share: Whether the score is a share of right answers.

    Returns:
        The change less the mean of the controls, with its interval, in the score's own units.
    """
    test = beyond_controls(change, controls, bootstrap, is_share)
    item_noise = np.nanstd(controls[1:], axis=0).mean()
    test_of_roots = beyond_controls(
        _signed_root(change, item_noise), _signed_root(controls, item_noise), bootstrap
    )
    return test._replace(p=max(test.p, test_of_roots.p))


def _signed_root(values: NDArray, noise: float) -> NDArray:
    """Compute sign(x) (√(|x| + noise) − √noise).

    A plain root is steep near zero, and would magnify changes that are only the noise of the items.
    """
    return np.asarray(np.sign(values) * (np.sqrt(np.abs(values) + noise) - np.sqrt(noise)))
