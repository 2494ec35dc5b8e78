"""The residual MLP probe, P(MLP(h) + h) (Zhou et al. 2024, Eq. 2)."""

from pipeline.probes.settings import ProbeSettings
from pipeline.probes.trained import TrainedByAdam


class ResidualMlp(TrainedByAdam):
    title = "MLP"
    has_block = True

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        if self.adam.head_width:
            self.name = "mlp_hidden_head"

    def describe(self) -> str:
        return (
            f"The MLP probe is P(MLP(h) + h) (Zhou et al. 2024), with {self.adam.width} "
            f"{self.adam.activation} units and dropout {self.adam.dropout:g}, {self.recipe()}."
        )
