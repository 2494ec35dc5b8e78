"""What a kind of probe has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Features, Solution, Targets, Weights
from pipeline.analyses.probing.registry import KINDS, PLAIN
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import EXACT, ProbeInfo

# These choose which fits there are, or reach a fit through its data.
_NOT_OF_A_FIT = {
    *"tasks profile mlp kinds metric beyond_layer keep folds baselines controls".split(),
    *"code_length clustering cluster_layer".split(),
}


class Kind(ABC):
    """It sees train and dev alone. Testing, controls, folds and statistics are done for it."""

    title: ClassVar[str]
    """As the report says it, after "the"."""
    compared_with: ClassVar[str] = PLAIN
    regresses: ClassVar[bool] = True

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        self.key, self.settings = key, settings
        self.is_plain = key == PLAIN
        # In the `probe` column of every table.
        self.name = key
        self.basis = Basis.PROTOCOL
        # One for each fit of a layer. None where no seed could change the result.
        self.seeds: Sequence[int | None] = [None]
        # Whether it is given the plain probe's weights, as `features.plain`.
        self.extends_plain = False

    @abstractmethod
    def describe(self) -> str:
        """Its sentences in the report's methods."""

    @abstractmethod
    def fit(self, features: Features, targets: Targets) -> Solution:
        """An independent probe for each layer of `features`."""

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        """From (layers, rows, width) to logits or values (layers, seeds, rows, outputs)."""
        return x[:, None] @ weights["head"].mT + weights["head_bias"].mT

    def decided_by(self) -> object:
        """The settings that can change one seed's fit, which is reused while they stay."""
        own = set() if None in self.seeds else {"seeds"}
        return self.settings.resolved().model_dump(exclude=_NOT_OF_A_FIT | own)

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        return len(features.train)

    def info(self) -> ProbeInfo:
        other = make_kind(self.compared_with, self.settings)
        return ProbeInfo(
            name=self.name,
            kind=self.key,
            title=self.title,
            compared_with=None if self.is_plain else other.name,
            description=self.describe(),
        )


def make_kind(key: str, settings: ProbeSettings) -> Kind:
    return KINDS[key](key, settings)


def chosen_kinds(settings: ProbeSettings) -> list[Kind]:
    """The plain probe first, then those asked for and those that they are compared with.

    The paper's protocol can leave the plain probe far from its optimum, so that is shown too.
    """
    chosen = {PLAIN, *settings.kinds}
    if settings.mlp:
        chosen.add("mlp")
    if settings.protocol == "paper":
        chosen.add(EXACT)
    elif settings.exact:
        chosen.discard(EXACT)
    while missing := {KINDS[key].compared_with for key in chosen} - chosen:
        chosen |= missing
    others = [key for key in KINDS if key in chosen and key != PLAIN]
    return [make_kind(key, settings) for key in (PLAIN, *others)]
