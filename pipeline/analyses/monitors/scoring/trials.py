"""Pairs each probe of two classes with the rows that test it, and those that set its threshold.

A probe is tested on its own corpus and on each corpus that it was transferred to. Its threshold
comes from its held-out negatives, and also from an ordinary corpus if one is named.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    ProbedTask,
    negatives_table,
    transcripts_table,
)
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS
from pipeline.errors import layer_ranges
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import dev_scores
from pipeline.stats.inference.operating_points import NegativeScores, ScoredRows, stored_negatives
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.stats.thresholds import HELD_OUT
from pipeline.store.params import Place
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults


@dataclass(frozen=True)
class Trial:
    """One probe on one corpus, with the negatives of one source.

    Attributes:
        place: Where the probe was trained.
        layers: That of each fold. A transferred probe has one.
        negatives: Those of each fold.
        is_saved: Whether the saved probe has its threshold from this source.
        transcripts: A token probe's candidates, which the saved probe scored.
    """

    place: Place
    task: ProbedTask
    probe: str
    tested_on: str
    layers: list[int]
    tested: ScoredRows
    bootstrap: Bootstrap
    threshold_from: str
    negatives: list[NegativeScores]
    is_saved: bool
    transcripts: pd.DataFrame | None

    @property
    def keys(self) -> tuple[str, ...]:
        """Its values of the columns `KEYS`."""
        model, corpus, unit = self.place
        task = self.task
        return model, unit, task.name, task.site, task.pooling, self.probe, corpus, self.tested_on

    @property
    def layer_names(self) -> str:
        """Its layers as a table names them."""
        return layer_ranges(sorted(set(self.layers)))


@dataclass(frozen=True)
class _Tested:
    """The answers of a task's probes on one corpus."""

    corpus: str
    tables: Predictions
    bootstrap: Bootstrap
    transcripts: pd.DataFrame | None


@dataclass(frozen=True)
class Monitor:
    """One probe, as it is saved: the first fold's, at the layer that all folds chose together."""

    threshold_negatives: NegativeScores
    trials: list[Trial]
    ordinary_transcripts: pd.DataFrame | None
    """Of a token probe, the ordinary texts that it scores highest."""


def monitors(study: StudyResults, place: Place, task: ProbedTask, draws: int) -> Iterator[Monitor]:
    """Yields each probe of a task that has a `positive` class, with its trials."""
    assert task.positive
    results = study[PROBE_RESULTS][place]
    own = _read_tested(results, task.file, place.corpus, draws)
    others = list(_transfers(study, place, task, draws))
    sources = {HELD_OUT: results.table(negatives_table(task.file))}
    ordinary = None
    for corpus, ordinary_results, prefix in _calibrations(study, place, task):
        sources[corpus] = ordinary_results.table(negatives_table(prefix))
        if own.transcripts is not None:
            ordinary = ordinary_results.table(transcripts_table(prefix))

    runs = own.tables.runs
    for probe, probe_runs in runs[runs["condition"] == "task"].groupby(
        "probe", sort=False, observed=True
    ):
        layers = probe_runs["layer"].unique().to_numpy(int)
        held_out_scores = dev_scores(probe_runs, len(layers))
        fold_layers = layers[held_out_scores.argmax(0)].tolist()
        saved_layer = [int(layers[held_out_scores.mean(1).argmax()])]
        saved_source = list(sources)[-1]
        trials = []
        for source, table in sources.items():
            for tested in (own, *others):
                # Only the saved probe has met an ordinary corpus, or gone to another one.
                uses_folds = tested is own and source == HELD_OUT
                trial_layers = fold_layers if uses_folds else saved_layer
                rows = ScoredRows.of(tested.tables, probe, trial_layers, task.positive)
                trial = Trial(
                    place=place,
                    task=task,
                    probe=probe,
                    tested_on=tested.corpus,
                    layers=trial_layers,
                    tested=rows,
                    bootstrap=tested.bootstrap,
                    threshold_from=source,
                    negatives=stored_negatives(table, probe, trial_layers),
                    is_saved=source == saved_source,
                    transcripts=None,
                )
                if probe in TOKEN_KINDS and trial.is_saved and tested.transcripts is not None:
                    transcripts = tested.transcripts[tested.transcripts["probe"] == probe]
                    trial = replace(trial, transcripts=transcripts)
                trials.append(trial)
        (negatives,) = stored_negatives(sources[saved_source], probe, saved_layer)
        highest = None if ordinary is None else ordinary[ordinary["probe"] == probe]
        yield Monitor(negatives, trials, highest)


def _read_tested(results: Results, prefix: str, corpus: str, draws: int) -> _Tested:
    tables = Predictions.read(results, prefix)
    transcripts = None
    if tables.runs["probe"].isin(TOKEN_KINDS).any():
        transcripts = results.table(transcripts_table(prefix))
    return _Tested(corpus, tables, Bootstrap.of([tables.examples], draws), transcripts)


def _transfers(
    study: StudyResults, place: Place, task: ProbedTask, draws: int
) -> Iterator[_Tested]:
    """Yields the task's answers on other corpora, unless those have classes that it lacks."""
    for corpus, results in study[TRANSFER_RESULTS].items():
        for transfer in results.manifest.transfers:
            if transfer.is_of(place, task):
                tested = _read_tested(results, transfer.file, corpus, draws)
                if any(name.startswith(EVIDENCE) for name in tested.tables.predictions):
                    yield tested


def _calibrations(
    study: StudyResults, place: Place, task: ProbedTask
) -> Iterator[tuple[str, Results, str]]:
    """Yields any ordinary corpus of the task, with its results and the prefix of their tables."""
    for corpus, results in study[TRANSFER_RESULTS].items():
        for calibration in results.manifest.calibrations:
            if calibration.is_of(place, task):
                yield corpus, results, calibration.file
