"""What the kinds that are small networks share."""

from typing import ClassVar

from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.network import ProbeStack
from pipeline.analyses.probing.compute.solvers.adam import fit_adam
from pipeline.analyses.probing.compute.solvers.branch import fit_branch
from pipeline.analyses.probing.settings import ProbeSettings

# Stacking pays until the weights outgrow the processor's cache, or the GPU's memory.
_CPU_WEIGHTS, _GPU_WEIGHTS = 1_000_000, 100_000_000


class TrainedByAdam(Kind):
    has_block: ClassVar[bool] = False
    """Whether a residual MLP comes before the head."""

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.adam, self.seeds = settings.adam, settings.seeds

    def recipe(self) -> str:
        adam = self.adam
        return (
            f"trained by Adam (rate {adam.rate:g}, batch {adam.batch}, at most {adam.max_epochs} "
            f"epochs, dev checked every {adam.check_every:g} epochs, patience {adam.patience}) "
            f"with seeds {', '.join(map(str, self.settings.seeds))}"
        )

    def fit(self, features: Features, targets: Targets) -> Solution:
        seeds = [seed for seed in self.seeds if seed is not None]
        targets = targets.without_folds()
        if features.plain:
            return fit_branch(features, targets, seeds, self.adam)
        return fit_adam(features, targets, seeds, self.adam, self.has_block)

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        return ProbeStack(weights, self.adam)(x[:, None])

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        units = self.adam.head_width or targets.outputs
        if self.has_block:
            units += self.adam.width * (len(self.adam.l2) if self.extends_plain else 2)
        budget = _CPU_WEIGHTS if features.train.is_cpu else _GPU_WEIGHTS
        return max(1, budget // (len(self.seeds) * features.train.shape[2] * units))
