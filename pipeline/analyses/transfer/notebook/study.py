"""The transfer part of `open_study`: what became of one corpus's probe on another corpus."""

from pathlib import Path

import pandas as pd

from pipeline.analyses.probing.notebook.study import Entry, ProbingStudy, join_texts
from pipeline.analyses.probing.stored import ProbedTask, probe_file
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, transfer_folder
from pipeline.errors import InputError
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.results import read_results


class TransferStudy(ProbingStudy):
    """Adds `trained_on` to `predictions`, and gives probes the thresholds of an ordinary corpus."""

    def predictions(
        self, task: str | None = None, trained_on: str | None = None, **where: str | None
    ) -> pd.DataFrame:
        """Reads a row for each probe, condition, layer, seed and test example.

        Args:
            task: With `where`, it names the row of `tasks` that was tested.
            trained_on: The corpus that trained the probe. By default it is the tested one.
        """
        entry = self._find_entry(task, where)
        if trained_on is None or trained_on == entry.corpus:
            return super().predictions(task, **where)
        return join_texts(self._read_transferred(entry, trained_on))

    def _probe_path(self, entry: Entry, task: ProbedTask, kind: str) -> Path:
        """Returns the file of the probe as an ordinary corpus has calibrated it, if one has."""
        place = Place(entry.model, entry.corpus, entry.unit)
        for corpus in self.params["transfer"]:
            if not self.params["corpora"].get(corpus, {}).get("ordinary"):
                continue
            folder = self._locate(transfer_folder(corpus))
            for calibration in TRANSFER_RESULTS.read(folder).calibrations:
                if calibration.is_of(place, task):
                    return folder / probe_file(calibration.file, kind)
        return super()._probe_path(entry, task, kind)

    def _read_transferred(self, entry: Entry, trained_on: str) -> Predictions:
        """Reads what the probe of the corpus `trained_on` predicted for an entry's examples."""
        if entry.corpus in self.params["transfer"]:
            results = read_results(self._locate(transfer_folder(entry.corpus)), TRANSFER_RESULTS)
            for transfer in results.manifest.transfers:
                tested = Entry(
                    task=transfer.tested_task,
                    model=transfer.model,
                    corpus=entry.corpus,
                    unit=transfer.unit,
                    pooling=transfer.pooling,
                    site=transfer.site,
                )
                if tested == entry and transfer.trained_on == trained_on:
                    return Predictions.read(results, transfer.file)
        raise InputError(f"No probe of {trained_on} was tested on {entry.corpus}. See `transfer`.")
