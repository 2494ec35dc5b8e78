"""The linear probe, solved to its optimum under any protocol."""

from pipeline.analyses.probing.compute.data import Basis, Features, Solution, Targets
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.convex import fit_convex
from pipeline.analyses.probing.settings import AUTO_PENALTIES, AUTO_RIDGE_PENALTIES, ProbeSettings


class ExactLinear(Kind):
    """A kind of its own for the protocols under which the plain probe is not exact."""

    title = "exact linear probe"
    basis = Basis.PRINCIPAL
    takes_joint_labels = True

    def describe(self) -> str:
        """Say how it was solved."""
        return f"The exact linear probe {describe_solving(self.settings)}"

    def decided_by(self) -> object:
        """Return the penalties alone. A subclass may read further settings."""
        if type(self) is ExactLinear:
            return self.settings.l2
        return super().decided_by()

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Solve each layer at the penalty whose held-out loss is least."""
        return fit_convex(features, targets, self.settings.penalties(targets.classes))


def describe_solving(settings: ProbeSettings) -> str:
    """Say how an exact probe was solved, as the end of a sentence."""
    text = "was solved to its optimum on standardised features, which no seed changes"
    if settings.l2 == "auto":
        penalties = f"between {AUTO_PENALTIES[-1]:g} and {AUTO_PENALTIES[0]:g}"
        penalties += f" ({AUTO_RIDGE_PENALTIES[0]:g} for regression)"
    elif len(settings.l2) == 1:
        return f"{text}, with an L2 penalty of {settings.l2[0]:g}."
    else:
        penalties = "from " + ", ".join(f"{penalty:g}" for penalty in settings.l2)
    return (
        f"{text}. Held-out loss chose its L2 penalty {penalties}, for classes after temperature "
        "scaling (Guo et al. 2017)."
    )
