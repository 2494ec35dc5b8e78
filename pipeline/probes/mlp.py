"""The residual MLP probe, P(MLP(h) + h) (Zhou et al. 2024, Eq. 2)."""

from pipeline.probes.settings import ProbeSettings
from pipeline.probes.trained import TrainedByAdam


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
