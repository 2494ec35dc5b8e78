"""The public calls that fit and load a direction.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from pipeline.notebook.calls import PathArgument

if TYPE_CHECKING:
    from pipeline.analyses.probing.compute.fitted import Probe
    from pipeline.analyses.steering.compute.direction import Direction


def fit_direction(
    features: ArrayLike, labels: ArrayLike, *, toward: Any = None, probe: "Probe | None" = None
) -> "Direction":
    """From (examples, width): the second class's mean less the first's, in sorted order.

    The result has that `vector`, the interventions `add(strength)` and `ablate()`, and `save`.
    `toward` names the class to point to, away from all others. With a linear `probe`, the direction
    is that of its weights, and as long as the classes' means lie apart along them.
    """
    from pipeline.analyses.steering.notebook.fitting import fit_direction_to_features

    return fit_direction_to_features(features, labels, toward, probe)


def load_direction(path: PathArgument) -> "Direction":
    """A direction that `save` or a study wrote."""
    from pipeline.analyses.steering.compute.direction import Direction
    from pipeline.notebook.arguments import as_path

    return Direction.load(as_path(path))
