"""What the probes of other corpora answered on one corpus, as the stage stores it.

Each tested corpus has a folder. Its manifest lists the transfers, and each transfer has the three
tables of a `Predictions`. An ordinary corpus tests nothing, and sets the probes' thresholds.
"""

from pathlib import Path

from pipeline.analyses.probing.stored import ProbedTask
from pipeline.models.site_kinds import RESIDUAL
from pipeline.stats.splitting.vetting import Caution
from pipeline.store.manifest import Format, Record
from pipeline.store.params import Place
from pipeline.store.results import RESULTS
from pipeline.vectors.stored import View

# How many random directions each probe is compared with.
RANDOM_DIRECTIONS = 2000


class DirectionTest(Record):
    """The comparison of one probe, at one layer, with random directions."""

    probe: str
    layer: int
    correlation: float
    """The correlation of the probe's outputs with the labels."""
    random_bound: float
    """95% of random directions have a correlation within plus or minus this."""
    p: float
    """Two-sided, and not yet corrected for the number of tests."""


class AppliedProbes(Record):
    """The probes of one task and one view of a model, applied to another corpus."""

    model: str
    unit: str
    pooling: str
    site: str = RESIDUAL
    trained_on: str
    """The corpus that the probes were fitted on."""
    task: str
    """The name of the task in that corpus."""
    file: str
    """The prefix of the names of its files."""
    left_out: int
    """How many rows did not count, because the probe has met their text or group."""

    @property
    def view(self) -> View:
        return View(self.site, self.pooling)

    def is_of(self, place: Place, task: ProbedTask) -> bool:
        """Tells whether these are the probes of that task."""
        is_from_place = place == Place(self.model, self.trained_on, self.unit)
        return is_from_place and task.name == self.task and task.view == self.view


class StoredTransfer(AppliedProbes):
    """Such probes, tested on a task of that corpus."""

    tested_task: str
    """The name of the task in the tested corpus."""
    direction_tests: list[DirectionTest]
    warnings: list[Caution]


class TransferManifest(Record):
    """Lists every transfer to one corpus."""

    transfers: list[StoredTransfer]
    calibrations: list[AppliedProbes] = []
    """An ordinary corpus has these instead. Each has a table of negatives, and the probes again."""


TRANSFER_RESULTS = Format("results/transfer", 2, TransferManifest)


def transfer_folder(corpus: str) -> Path:
    """Gives the folder of the transfers that were tested on this corpus."""
    return RESULTS / "transfer" / corpus


ABOVE_CHANCE = "above chance"
BELOW_CHANCE = "below chance"
NOT_DIFFERENT = "not shown to differ from chance"
# The score differs from chance, but a random direction or a shift could have given it.
NOT_TRANSFERRED = "not shown to transfer"
# On the probe's own corpus, the score is under chance, but the labels are not read in reverse.
NO_BETTER = "no better than chance"
# These metrics go by the order of the outputs, so a shift between two corpora does not move them.
RANK_METRICS = ("auroc", "spearman")
