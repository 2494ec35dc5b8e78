"""The plain probe, P(h)."""

from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.exact import solved
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.convex import fit_convex
from pipeline.analyses.probing.compute.trained import TrainedByAdam
from pipeline.analyses.probing.settings import ProbeSettings


class Linear(TrainedByAdam):
    """Solved exactly, unless the paper's protocol or a hidden layer in the head calls for Adam."""

    title = "linear probe"

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.exact = settings.exact
        if self.exact:
            self.basis, self.seeds = Basis.PRINCIPAL, [None]
        if self.adam.head_width:
            self.name = "hidden_head"

    def describe(self) -> str:
        if self.settings.protocol == "paper":
            departures = ", ".join(self.settings.departures())
            but = f", except in {departures}" if departures else ""
            text = (
                f"Probes follow the protocol of Zhou et al. 2024{but}: raw vectors, "
                f"{self.recipe()}."
            )
        elif self.exact:
            text = f"The linear probe {solved(self.settings)}"
        else:
            text = f"Features were standardised, and probes were {self.recipe()}."
        if self.adam.head_width:
            text += f" Every head has a hidden layer of {self.adam.head_width} units."
        return text

    def decided_by(self) -> object:
        # A subclass may read more.
        return self.settings.l2 if self.exact and type(self) is Linear else super().decided_by()

    def fit(self, features: Features, targets: Targets) -> Solution:
        if self.exact:
            return fit_convex(features, targets, self.settings.penalties(targets.classes))
        return super().fit(features, targets)

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        return Kind.outputs(self, weights, x) if self.exact else super().outputs(weights, x)

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        return len(features.train) if self.exact else super().layers_at_once(features, targets)
