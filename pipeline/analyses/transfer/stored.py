"""What other corpora's probes answered on one corpus."""

from pathlib import Path

from pipeline.models.site_kinds import RESIDUAL
from pipeline.stats.splitting.vetting import Caution
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.vectors.stored import View

RANDOM_DIRECTIONS = 2000


class DirectionTest(Record):
    """One probe at one layer, beside random directions. See `random_directions.Alignment`."""

    probe: str
    layer: int
    correlation: float
    random_bound: float
    p: float


class Transferred(Record):
    """One task of one model. `file` begins the names of its tables."""

    model: str
    unit: str
    pooling: str
    site: str = RESIDUAL
    trained_on: str
    task: str
    tested_task: str
    """The tested corpus's name for it."""
    file: str
    left_out: int
    """How many test rows did not count, as the probe was fitted on their text or group."""
    direction_tests: list[DirectionTest]
    warnings: list[Caution]

    @property
    def view(self) -> View:
        return View(self.site, self.pooling)


class TransferManifest(Record):
    transfers: list[Transferred]


TRANSFER_RESULTS = Format("results/transfer", 2, TransferManifest)


def transfer_folder(corpus: str) -> Path:
    return RESULTS / "transfer" / corpus
