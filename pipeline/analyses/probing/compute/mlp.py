"""The residual MLP probe, P(MLP(h) + h) (Zhou et al. 2024, Eq. 2)."""

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, affine_outputs
from pipeline.analyses.probing.compute.trained import TrainedByAdam
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.registry import is_user_name


class ResidualMlp(TrainedByAdam):
    """A probe that differs from the plain one in the MLP alone.

    Where Adam trains the plain probe, it trains this one in the same way. Where the plain probe is
    exact, it serves as P and only the MLP is trained. From a random start, Adam would end some
    points below the exact probe, and the comparison would blame the MLP.
    """

    title = "MLP"
    has_mlp = True

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.extends_plain = settings.exact
        if self.adam.head_width and not is_user_name(key):
            self.name = "mlp_hidden_head"

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Train the MLP beside the linear probe of train, and add it to the one that is reported.

        Its losses are then the linear probe's cross-validated ones, less what it gains on dev. So
        an MLP that gains nothing has the linear probe's layer, and not that of a small dev.
        """
        solution = super().fit(features, targets)
        if not (features.plain and features.refitted):
            return solution
        without_mlp = affine_outputs(features.plain, features.dev)
        with_mlp = self.outputs(solution.weights, features.dev)
        loss_without = targets.held_out_loss(without_mlp, targets.dev)
        loss_with = targets.held_out_loss(with_mlp, targets.dev)
        gain = (loss_without - loss_with).mean(-1, keepdim=True)

        weights = dict(solution.weights)
        for name, weight in features.refitted.weights.items():
            weights[name] = weight.repeat(1, len(self.seeds), 1, 1)
        losses = features.refitted.losses - gain
        # The MLP has seen train, so only dev is held out from the whole probe.
        dev_odds = features.refitted.held_out_odds[..., -len(targets.dev) :]
        odds = dev_odds + targets.odds(with_mlp - without_mlp)
        return solution._replace(weights=weights, losses=losses, held_out_odds=odds)

    def describe(self) -> str:
        """Give its equation, its size and its training."""
        text = (
            f"The MLP probe is P(MLP(h) + h) (Zhou et al. 2024), with {self.adam.width} "
            f"{self.adam.activation} units and dropout {self.adam.dropout:g}"
        )
        if not self.extends_plain:
            return f"{text}, {self.describe_training()}."
        return (
            f"{text}. P is the linear probe, held fixed. The MLP starts at zero and was "
            f"{self.describe_training()}; where it did not help on dev, it stays at zero."
        )
