"""One entry under `transfer`: a corpus on which the probes of other corpora are tested."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pipeline.analyses.probing.stored import PROBE_RESULTS, probes_folder, transcripts_table
from pipeline.analyses.transfer.compute.applying import TaskTransfer
from pipeline.analyses.transfer.compute.pairing import TaskPairing
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, StoredTransfer, TransferManifest
from pipeline.errors import InputError, warn
from pipeline.store.results import read_results, write_results
from pipeline.tasks.stored import LABELS, labels_folder


class TestedCorpus:
    """Gathers the results of other corpora's probes on the corpus `name`, and stores them."""

    def __init__(self, name: str, settings: TransferSettings) -> None:
        self.name = name
        self.settings = settings
        self.pairing = TaskPairing(name, settings)
        self.transfers: list[StoredTransfer] = []
        self.tables: dict[str, pd.DataFrame] = {}

    def test_probes_of(self, trained_on: str, models_by_unit: Mapping[str, Sequence[str]]) -> None:
        """Test every model's probes of the corpus `trained_on`, on each task that matches."""
        for unit, models in models_by_unit.items():
            for model in models:
                results = read_results(probes_folder(model, trained_on, unit), PROBE_RESULTS)
                probed_tasks = results.manifest.tasks
                tested_tasks = LABELS.read(labels_folder(self.name, unit)).tasks
                for task, tested in self.pairing.pair(trained_on, probed_tasks, tested_tasks):
                    transfer = TaskTransfer(model, unit, results, task, self.name, tested)
                    self._add(transfer, trained_on)
        self.pairing.require_pair_from(trained_on)

    def _add(self, transfer: TaskTransfer, trained_on: str) -> None:
        """Apply one task's probes, and record the outcome."""
        task = transfer.task
        try:
            outcome = transfer.apply(allow_other_classes=self.settings.other_classes == "wrong")
        except InputError as error:
            raise InputError(f"{task.name}, from {trained_on}: {error}") from None
        record = StoredTransfer(
            **transfer.names(trained_on),
            tested_task=transfer.tested_task.name,
            file=f"task_{len(self.transfers):02}",
            left_out=outcome.left_out,
            direction_tests=outcome.direction_tests,
            warnings=outcome.cautions,
        )
        self.transfers.append(record)
        self.tables |= outcome.predictions.tables_by_name(record.file)
        if len(outcome.transcripts):
            self.tables[transcripts_table(record.file)] = outcome.transcripts

    def write(self, folder: Path) -> None:
        """Print the warnings and store the results.

        Raises:
            InputError: If nothing was tested, or a task that `tasks` names was not.
        """
        self.pairing.require_all_named()
        messages = []
        for transfer in self.transfers:
            for caution in transfer.warnings:
                messages.append(f"{transfer.task}, from {transfer.trained_on}: {caution.message}")
        # Every model gives the same warnings, and each is printed once.
        for message in dict.fromkeys(messages):
            warn(message)
        manifest = TransferManifest(transfers=self.transfers)
        write_results(folder, TRANSFER_RESULTS, manifest, self.tables)
