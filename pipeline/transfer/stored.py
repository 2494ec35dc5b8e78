"""What other corpora's probes answered on one corpus."""

from pathlib import Path

from pipeline.evaluation.vetting import Caution
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.vectors.stored import RESIDUAL, View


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
    warnings: list[Caution]

    @property
    def view(self) -> View:
        return View(self.site, self.pooling)


class TransferManifest(Record):
    transfers: list[Transferred]


TRANSFER_RESULTS = Format("results/transfer", 1, TransferManifest)


def transfer_folder(corpus: str) -> Path:
    return RESULTS / "transfer" / corpus
