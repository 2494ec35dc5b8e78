"""The residual MLP probe, P(MLP(h) + h) (Zhou et al. 2024, Eq. 2)."""

from pipeline.analyses.probing.compute.data import Features, Solution, Targets
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.trained import TrainedByAdam
from pipeline.analyses.probing.settings import ProbeSettings


class ResidualMlp(TrainedByAdam):
    """It differs from the plain probe in the MLP alone.

    Where Adam trains that probe, it trains this one alike. Where that probe is exact, it is P,
    and only the MLP is trained: from a random start, Adam alone would lose some points.
    """

    title = "MLP"
    has_block = True

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.extends_plain = settings.exact
        if self.adam.head_width:
            self.name = "mlp_hidden_head"

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Train the MLP beside the linear probe of train, and add it to the one that is reported.

        Its losses are then the linear probe's cross-validated ones, less what it gains on dev. So
        an MLP that gains nothing has the linear probe's layer, and not that of a small dev.
        """
        solution = super().fit(features, targets)
        if not (features.plain and features.refitted):
            return solution
        without_mlp = Kind.outputs(self, features.plain, features.dev)
        with_mlp = self.outputs(solution.weights, features.dev)
        gains = targets.held_out_loss(without_mlp, targets.dev)
        gains = gains - targets.held_out_loss(with_mlp, targets.dev)

        weights = dict(solution.weights)
        for name, weight in features.refitted.weights.items():
            weights[name] = weight.repeat(1, len(self.seeds), 1, 1)
        losses = features.refitted.losses - gains.mean(-1, keepdim=True)
        return solution._replace(weights=weights, losses=losses)

    def describe(self) -> str:
        text = (
            f"The MLP probe is P(MLP(h) + h) (Zhou et al. 2024), with {self.adam.width} "
            f"{self.adam.activation} units and dropout {self.adam.dropout:g}"
        )
        if not self.extends_plain:
            return f"{text}, {self.recipe()}."
        return (
            f"{text}. P is the linear probe, held fixed. The MLP starts at zero and was "
            f"{self.recipe()}; where it did not help on dev, it stays at zero."
        )
