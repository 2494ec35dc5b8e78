"""The linear probe, solved to its optimum."""

from pipeline.probes.data import Basis, Features, Solution, Targets
from pipeline.probes.kind import Kind
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.solvers.convex import fit_convex


class ExactLinear(Kind):
    """A kind of its own for the protocols under which the plain probe is not exact."""

    title = "exact linear probe"

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.basis = Basis.PRINCIPAL

    def describe(self) -> str:
        return f"The exact linear probe {solved(self.settings)}"

    def decided_by(self) -> object:
        # A subclass may read more.
        return self.settings.l2 if type(self) is ExactLinear else super().decided_by()

    def fit(self, features: Features, targets: Targets) -> Solution:
        return fit_convex(features, targets, self.settings.l2)


def solved(settings: ProbeSettings) -> str:
    """What was done to it, as the end of a sentence."""
    text = "was solved to its optimum on features standardised on train, which no seed changes"
    penalties = ", ".join(f"{penalty:g}" for penalty in settings.l2)
    if len(settings.l2) == 1:
        return f"{text}, with an L2 penalty of {penalties}."
    return (
        f"{text}. Dev loss chose its L2 penalty from {penalties}, for classes after temperature "
        "scaling (Guo et al. 2017)."
    )
