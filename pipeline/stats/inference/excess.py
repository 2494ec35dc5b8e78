"""Whether a change in behaviour stands out from the changes that its controls made."""

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.significance import Test, beyond_controls


def excess_over_controls(
    change: NDArray, controls: NDArray, bootstrap: Bootstrap, is_share: bool = False
) -> Test:
    """Test a change against its controls, both as it is and by its square root.

    Harm grows with the square of a disturbance, so the controls' harms have a long tail that a few
    draws seldom show. Their roots are nearer to normal. The larger p counts.

    Args:
        change: From the unaltered model, in each bootstrap draw, as (draws + 1,).
        controls: The same for each control, as (draws + 1, controls).
        bootstrap: That of the draws.
        is_share: Whether the score is a share of right answers.

    Returns:
        The change less the controls' mean, in the score's own units.
    """
    test = beyond_controls(change, controls, bootstrap, is_share)
    # A plain root would magnify changes that are only the noise of the items.
    noise = np.nanstd(controls[1:], axis=0).mean()

    def root(values: NDArray) -> NDArray:
        return np.asarray(np.sign(values) * (np.sqrt(np.abs(values) + noise) - np.sqrt(noise)))

    of_roots = beyond_controls(root(change), root(controls), bootstrap)
    return test._replace(p=max(test.p, of_roots.p))
