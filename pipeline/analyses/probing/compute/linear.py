"""The plain probe, P(h), which every task gets."""

from torch import Tensor

from pipeline.analyses.probing.compute.data import (
    Basis,
    Features,
    Solution,
    Targets,
    Weights,
    affine_outputs,
)
from pipeline.analyses.probing.compute.exact import describe_solving
from pipeline.analyses.probing.compute.solvers.convex import fit_convex
from pipeline.analyses.probing.compute.trained import TrainedByAdam
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.registry import is_user_name


class Linear(TrainedByAdam):
    """Solved exactly, unless the paper's protocol or a hidden layer in the head calls for Adam."""

    title = "linear probe"

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.exact = settings.exact
        if self.exact:
            self.basis = Basis.PRINCIPAL
            self.seeds = [None]
        if self.adam.head_width and not is_user_name(key):
            self.name = "hidden_head"

    def describe(self) -> str:
        """Say which protocol it followed, and how it was solved or trained."""
        if self.settings.protocol == "paper":
            departures = ", ".join(self.settings.departures())
            exceptions = f", except in {departures}" if departures else ""
            text = (
                f"Probes follow the protocol of Zhou et al. 2024{exceptions}: raw vectors, "
                f"{self.describe_training()}."
            )
        elif self.exact:
            text = f"The linear probe {describe_solving(self.settings)}"
        else:
            text = f"Features were standardised, and probes were {self.describe_training()}."
        if self.adam.head_width:
            text += f" Every head has a hidden layer of {self.adam.head_width} units."
        return text

    def decided_by(self) -> object:
        """Return the penalties alone for the exact probe. A subclass may read further settings."""
        if self.exact and type(self) is Linear:
            return self.settings.l2
        return super().decided_by()

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Solve the probe, or train it."""
        if self.exact:
            return fit_convex(features, targets, self.settings.penalties(targets.classes))
        return super().fit(features, targets)

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        """Apply the probe in the way in which it was fitted."""
        if self.exact:
            return affine_outputs(weights, x)
        return super().outputs(weights, x)

    @property
    def has_default_outputs(self) -> bool:
        """Whether it is the exact probe, and no subclass has changed its outputs."""
        return self.exact and type(self).outputs is Linear.outputs

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        """Return all layers for the exact probe, which has few weights."""
        if self.exact:
            return len(features.train)
        return super().layers_at_once(features, targets)
