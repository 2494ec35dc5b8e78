"""Locates the layers at which the surface, syntactic and semantic tasks peak, and orders them.

The top of a curve on test rows is partly luck, and a flat curve has a top too. So a task's peak is
given as a range: from the first to the last layer that is not shown to be worse than the chosen
one, which held-out rows picked. The truly best layer is at least as good as the chosen one. It thus
falls outside the range only if its paired 95% interval lies wholly below the truth, which happens
in at most 2.5% of studies.

One family peaks before another if the ranges of all its tasks end before those of the other's
begin. If any two of their tasks are not truly in that order, the claim needs one of those two
ranges to miss. So for a fixed set of tasks it is wrong in at most 5% of studies. The tasks
without a peak are left out by the same data, which makes that bound approximate.
"""

from collections.abc import Sequence
from typing import NamedTuple


class LayerRange(NamedTuple):
    """The layers from `first` to `last`, both included."""

    first: int
    last: int

    @classmethod
    def around(cls, layers: Sequence[int]) -> "LayerRange":
        """Make the shortest range that holds all these layers."""
        return cls(min(layers), max(layers))


class TaskLayers(NamedTuple):
    """What the tests have shown of one task's curve."""

    task: str
    above_chance: bool
    chosen: list[int]
    """The layer that held-out rows chose, or those that the folds chose."""
    not_shown_worse: list[int]
    """The other layers that may be as good."""

    @property
    def peak(self) -> LayerRange:
        """Where its best layer may lie."""
        return LayerRange.around([*self.chosen, *self.not_shown_worse])


class FamilyPeak(NamedTuple):
    """Where one model's probes of one family of tasks peak."""

    family: str
    peaked: list[TaskLayers]
    """The tasks that have a peak. Only they count."""
    flat: list[str]
    """The tasks whose best layer may be the first as well as the last."""
    at_chance: list[str]
    """The tasks that are not shown to be above chance, so that their layers have no order."""

    @property
    def peak(self) -> LayerRange | None:
        """The range that holds the peaks of all its tasks, or None if no task has one."""
        ends = [end for task in self.peaked for end in task.peak]
        return LayerRange.around(ends) if ends else None

    def peaks_before(self, other: "FamilyPeak") -> bool:
        """Say whether each of its tasks is shown to peak before each of `other`'s."""
        if self.peak is None or other.peak is None:
            return False
        return self.peak.last < other.peak.first


def family_peak(family: str, tasks: Sequence[TaskLayers], probed: LayerRange) -> FamilyPeak:
    """Sort a family's tasks by whether they have a peak among the `probed` layers."""
    peaked = []
    flat = []
    at_chance = []
    for task in tasks:
        if not task.above_chance:
            at_chance.append(task.task)
        elif task.peak.first <= probed.first and task.peak.last >= probed.last:
            flat.append(task.task)
        else:
            peaked.append(task)
    return FamilyPeak(family, peaked, flat, at_chance)
