"""What the kinds of probe that are small networks share: training by Adam, with several seeds."""

from typing import ClassVar

from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.network import ProbeStack
from pipeline.analyses.probing.compute.solvers.adam import fit_adam
from pipeline.analyses.probing.compute.solvers.branch import fit_branch
from pipeline.analyses.probing.settings import ProbeSettings

# Training layers together pays until this many weights outgrow the processor's cache, or the
# GPU's memory.
_MAX_CPU_WEIGHTS = 1_000_000
_MAX_GPU_WEIGHTS = 100_000_000


class TrainedByAdam(Kind):
    """A probe that is trained on train, and stopped early by dev."""

    uses_seeds = True
    takes_joint_labels = True
    has_mlp: ClassVar[bool] = False
    """Whether a residual MLP comes before the head."""

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.adam = settings.adam

    def describe_training(self) -> str:
        """Say how it was trained, as the end of a sentence."""
        adam = self.adam
        return (
            f"trained by Adam (rate {adam.rate:g}, batch {adam.batch}, at most {adam.max_epochs} "
            f"epochs, dev checked every {adam.check_every:g} epochs, patience {adam.patience}) "
            f"with seeds {', '.join(map(str, self.settings.seeds))}"
        )

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Train the whole network, or only its MLP if the plain probe is given."""
        seeds = [seed for seed in self.seeds if seed is not None]
        targets = targets.without_folds()
        if features.plain:
            return fit_branch(features, targets, seeds, self.adam)
        return fit_adam(features, targets, seeds, self.adam, self.has_mlp)

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        """Run every seed's network on the same rows."""
        return ProbeStack(weights, self.adam)(x[:, None])

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        """Return as many layers as the budget of weights allows."""
        units = self.adam.head_width or targets.outputs
        if self.has_mlp:
            # A branch has one wide matrix for each penalty, and a whole MLP has two.
            wide_matrices = len(self.adam.l2) if self.extends_plain else 2
            units += self.adam.width * wide_matrices
        weights_per_layer = len(self.seeds) * features.train.shape[2] * units
        budget = _MAX_CPU_WEIGHTS if features.train.is_cpu else _MAX_GPU_WEIGHTS
        return max(1, budget // weights_per_layer)
