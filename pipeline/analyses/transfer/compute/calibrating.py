"""Setting the thresholds of saved probes on a corpus of ordinary text, which is all negatives."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.examples import example_digests
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.negatives import Negatives, negatives_as_table
from pipeline.analyses.probing.compute.transcripts import telling_transcripts
from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    negatives_table,
    probe_file,
    probes_folder,
    transcripts_table,
)
from pipeline.analyses.transfer.compute.applying import TaskTransfer, features_by_block
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, AppliedProbes, TransferManifest
from pipeline.errors import InputError
from pipeline.store.results import read_results, write_results
from pipeline.tasks.stored import LABELS, labels_folder


class Calibration(NamedTuple):
    """What an ordinary corpus gave the probes of one task."""

    probes: dict[str, Probe]
    """By name, with their new thresholds."""
    negatives: pd.DataFrame
    """As `negatives_table` describes it."""
    transcripts: pd.DataFrame
    """The texts that each token probe scores highest, and that so decide its threshold."""
    left_out: int
    """How many texts did not count, as the task has them too."""


class OrdinaryCorpus:
    """Gathers the probes whose thresholds the corpus `name` sets, as `TestedCorpus` does."""

    def __init__(self, name: str, settings: TransferSettings) -> None:
        self.name = name
        self.settings = settings
        self.calibrations: list[tuple[AppliedProbes, Calibration]] = []

    def test_probes_of(self, trained_on: str, models_by_unit: Mapping[str, Sequence[str]]) -> None:
        """Calibrate every model's probes of `trained_on` that tell two classes of texts apart."""
        (texts,) = LABELS.read(labels_folder(self.name, "sentence")).tasks
        for model in models_by_unit["sentence"]:
            results = read_results(probes_folder(model, trained_on, "sentence"), PROBE_RESULTS)
            for task in results.manifest.tasks:
                is_wanted = "all" in self.settings.tasks or task.name in self.settings.tasks
                if not (task.positive and is_wanted):
                    continue
                transfer = TaskTransfer(model, "sentence", results, task, self.name, texts)
                try:
                    calibration = _calibrate(transfer)
                except InputError as error:
                    raise InputError(f"{task.name}, from {trained_on}: {error}") from None
                record = AppliedProbes(
                    **transfer.names(trained_on),
                    file=f"task_{len(self.calibrations):02}",
                    left_out=calibration.left_out,
                )
                self.calibrations.append((record, calibration))

    def write(self, folder: Path) -> None:
        """Store the negatives' scores, and the probes with their new thresholds.

        Raises:
            InputError: If there was no probe to calibrate.
        """
        if not self.calibrations:
            raise InputError(
                f"{self.name} is ordinary text, which sets thresholds, and `trained_on` and "
                "`tasks` name no task of two classes."
            )
        records = [record for record, _ in self.calibrations]
        tables = {}
        for record, calibration in self.calibrations:
            tables[negatives_table(record.file)] = calibration.negatives
            if len(calibration.transcripts):
                tables[transcripts_table(record.file)] = calibration.transcripts
        manifest = TransferManifest(transfers=[], calibrations=records)
        write_results(folder, TRANSFER_RESULTS, manifest, tables)
        for record, calibration in self.calibrations:
            for name, probe in calibration.probes.items():
                probe.save(folder / probe_file(record.file, name))


def _calibrate(transfer: TaskTransfer) -> Calibration:
    """Score the ordinary texts with each saved probe and layer, and set the thresholds.

    A text counts only if the probes were neither fitted nor tested on it.

    Raises:
        InputError: If the vectors are of another kind than the probes take, or no text is left.
    """
    probes, dump, table, vectors = transfer.load()
    tested = transfer.probe_results.table(f"{transfer.task.file}_examples")
    is_tested = example_digests(table)["text"].isin(example_digests(tested)["text"])
    if is_tested.all():
        raise InputError(f"every text of {transfer.tested_corpus} is one of its test rows.")
    rows = transfer.without_seen(table, np.flatnonzero(~is_tested))

    calibrated = {}
    negatives = {}
    for name, probe in probes.items():
        by_layer = []
        for layer in probe.layers:
            blocks = features_by_block(probe, vectors, layer, rows)
            by_layer.append(np.concatenate([probe.at(layer).scores(x)[0] for x in blocks]))
        scores = np.stack(by_layer)
        fpr = probe.header.settings.fpr
        calibrated[name] = probe.with_threshold(scores, fpr, transfer.tested_corpus)
        negatives[name] = [Negatives(probe.layers, table["group"].to_numpy()[rows], scores)]
    transcripts = telling_transcripts(probes, dump, table, vectors, rows)
    return Calibration(
        calibrated, negatives_as_table(negatives), transcripts, len(table) - len(rows)
    )
