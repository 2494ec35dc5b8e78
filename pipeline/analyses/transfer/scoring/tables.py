"""transfer.csv: the score of each probe on its own corpus and on others, at each saved layer.

The rows fill matrices of training corpus by tested corpus. They are scored a column at a time: all
the probes that were tested on one task share a bootstrap. So each can be compared, in a paired
test, with the native probe, which is the one that was trained on the tested corpus itself.
"""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.cautions import seen_in_tuning
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask
from pipeline.analyses.transfer.scoring.examples import (
    AnsweredExample,
    answered_examples,
    draw_examples,
)
from pipeline.analyses.transfer.scoring.verdicts import (
    estimate_at,
    require_beating_random_directions,
    verdict_against_chance,
)
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, StoredTransfer
from pipeline.stats.conventions import MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import Doubt, few_groups, warnings_table
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import (
    FURTHER_METRICS,
    Curve,
    CurveKey,
    score_task,
    select_examples,
)
from pipeline.stats.inference.significance import paired_tests
from pipeline.stats.splitting.folds import MIN_TEST_ROWS
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import View

_UNREPORTED_METRICS = ("information", "selectivity")


class MatrixCell(NamedTuple):
    """The first columns of transfer.csv, which say whose probe was tested on which task."""

    model: str
    unit: str
    task: str
    site: str
    pooling: str
    trained_on: str
    tested_on: str
    tested_task: str


class TransferScore(NamedTuple):
    """The other columns, which hold one metric of one probe at one layer."""

    probe: str
    layer: int
    chosen: bool
    """Whether the training corpus chose this layer."""
    chosen_by: str
    """The metric by which it chose."""
    metric: str
    value: float
    ci_low: float
    ci_high: float
    examples: int
    chance: float
    verdict: str | None
    gap: float = nan
    """The score less that of the native probe, on the same rows and each at its chosen layer."""
    gap_low: float = nan
    gap_high: float = nan
    left_out: int = 0
    """This and the fields below are those of `StoredTransfer` and its `DirectionTest`."""
    correlation: float = nan
    random_bound: float = nan
    p: float = nan
    fold_layers: str = ""
    """In the chosen row of a probe's own corpus, the layer at which each fold is scored."""


class _TaskAddress(NamedTuple):
    """One task of one corpus, as it is read from one view of one model."""

    place: Place
    name: str
    view: View


class _Answers(NamedTuple):
    """What the probes of one task answered on one test set."""

    task: ProbedTask
    """The task that the probes were trained on."""
    tables: Predictions
    is_native: bool

    def chance(self, metric: str) -> float:
        """Gives the chance level, which on a probe's own corpus is the one in its findings."""
        gold = self.tables.gold
        if gold.nunique() < 2:
            return nan
        majority = (self.task.chance or 0) if self.is_native else None
        return chance_level(metric, gold, majority)

    def score(self, bootstrap: Bootstrap) -> dict[CurveKey, Curve]:
        """Computes the curve of each probe in each metric."""
        return score_task(self.task.kind, self.tables, bootstrap, FURTHER_METRICS)


class _ScoredColumn(NamedTuple):
    """The rows of transfer.csv, of `transfer_examples` and of warnings.csv for one tested task."""

    rows: list[tuple[object, ...]]
    examples: list[tuple[object, ...]]
    doubts: list[Doubt]


def transfer_tables(study: StudyResults, draws: int) -> Tables:
    """Computes the tables `transfer`, `transfer_examples` and `warnings`."""
    rows = []
    examples = []
    doubts = []
    for tested, transfers in _transfers_by_tested_task(study).items():
        column = _score_column(study, tested, transfers, draws)
        rows += column.rows
        examples += column.examples
        doubts += column.doubts
    scores = pd.DataFrame(rows, columns=MatrixCell._fields + TransferScore._fields)
    scores = require_beating_random_directions(scores)
    # This column comes last, so that scripts find the others where earlier releases had them.
    scores["fold_layers"] = scores.pop("fold_layers")
    return {
        "transfer": scores,
        "transfer_examples": pd.DataFrame(
            examples, columns=MatrixCell._fields + AnsweredExample._fields
        ),
        "warnings": warnings_table(doubts),
    }


def _transfers_by_tested_task(study: StudyResults) -> dict[_TaskAddress, list[StoredTransfer]]:
    """Groups the transfers by the task that they were tested on.

    A task that only lends its probes gets an empty list, so that its native score is reported too.
    """
    transfers: dict[_TaskAddress, list[StoredTransfer]] = {}
    for corpus, results in study[TRANSFER_RESULTS].items():
        for transfer in results.manifest.transfers:
            transfers.setdefault(_training_task(transfer), [])
            place = Place(transfer.model, corpus, transfer.unit)
            tested = _TaskAddress(place, transfer.tested_task, transfer.view)
            transfers.setdefault(tested, []).append(transfer)
    return transfers


def _training_task(transfer: StoredTransfer) -> _TaskAddress:
    place = Place(transfer.model, transfer.trained_on, transfer.unit)
    return _TaskAddress(place, transfer.task, transfer.view)


def _score_column(
    study: StudyResults, tested: _TaskAddress, transfers: list[StoredTransfer], draws: int
) -> _ScoredColumn:
    """Scores the native probes of one task, and then those of each transfer to it."""
    native = _read_native_answers(study, tested)
    transferred = [_read_transferred_answers(study, tested, transfer) for transfer in transfers]
    # The native test rows include all the others, and alone they give the draws of the findings.
    all_answers = [native] if native else transferred
    bootstrap = Bootstrap.of([answers.tables.examples for answers in all_answers], draws)

    rows: list[tuple[object, ...]] = []
    answered: list[tuple[object, ...]] = []
    drawn = draw_examples(transferred[0].tables) if transferred else []
    doubts: list[Doubt] = []
    native_curves = {}
    if native:
        native_curves = native.score(bootstrap)
        cell = _matrix_cell(tested, tested)
        rows += [cell + score for score in _scores(native, native_curves, {}, bootstrap)]

    for transfer, answers in zip(transfers, transferred, strict=True):
        examples = answers.tables.examples
        curves = answers.score(bootstrap)
        rival_curves = native_curves
        if native and transfer.left_out:
            rival_curves = _restrict_to(native, examples).score(bootstrap)
        cell = _matrix_cell(_training_task(transfer), tested)
        for score in _scores(answers, curves, rival_curves, bootstrap):
            rows.append(cell + _with_transfer_fields(score, transfer))
        answered += [cell + example for example in answered_examples(answers.tables, drawn)]
        doubts += _doubts(transfer, tested.place.corpus, len(examples), bootstrap)
        doubts += seen_in_tuning(tested.place, tested.name, examples, study)
    return _ScoredColumn(rows, answered, doubts)


def _find_probed_task(study: StudyResults, address: _TaskAddress) -> ProbedTask | None:
    for task in study[PROBE_RESULTS][address.place].manifest.tasks:
        if task.name == address.name and task.view == address.view:
            return task
    return None


def _read_native_answers(study: StudyResults, tested: _TaskAddress) -> _Answers | None:
    """Reads what a task's probes answered on its own test rows, or None if it was not probed."""
    task = _find_probed_task(study, tested)
    if task is None:
        return None
    tables = Predictions.read(study[PROBE_RESULTS][tested.place], task.file)
    return _Answers(task, tables, is_native=True)


def _read_transferred_answers(
    study: StudyResults, tested: _TaskAddress, transfer: StoredTransfer
) -> _Answers:
    """Reads what the probes of another corpus answered on the tested task."""
    task = _find_probed_task(study, _training_task(transfer))
    assert task, "Only a task that was probed can lend its probes."
    results = study[TRANSFER_RESULTS][tested.place.corpus]
    return _Answers(task, Predictions.read(results, transfer.file), is_native=False)


def _restrict_to(answers: _Answers, examples: pd.DataFrame) -> _Answers:
    """Drops the answers on all but these examples."""
    is_shared = answers.tables.examples["example"].isin(examples["example"])
    return answers._replace(tables=select_examples(answers.tables, np.flatnonzero(is_shared)))


def _matrix_cell(trained: _TaskAddress, tested: _TaskAddress) -> MatrixCell:
    return MatrixCell(
        model=tested.place.model,
        unit=tested.place.unit,
        task=trained.name,
        site=tested.view.site,
        pooling=tested.view.pooling,
        trained_on=trained.place.corpus,
        tested_on=tested.place.corpus,
        tested_task=tested.name,
    )


def _scores(
    answers: _Answers,
    curves: dict[CurveKey, Curve],
    rival_curves: dict[CurveKey, Curve],
    bootstrap: Bootstrap,
) -> Iterator[TransferScore]:
    """Gives a score for each probe and metric, at the chosen layer and at each saved one.

    Args:
        answers: Those of the probes of one task.
        curves: Their scores.
        rival_curves: The native probes' scores on the same examples. It is empty if there are none
            to compare with.
        bootstrap: The one that gave the draws of both.
    """
    task = answers.task
    for key, curve in curves.items():
        if key.condition != "task" or key.metric in _UNREPORTED_METRICS:
            continue
        chance = answers.chance(key.metric)
        saved_layers = task.kept.get(key.probe, [])
        for layer in sorted({*saved_layers, curve.layer}):
            estimate = estimate_at(curve, layer)
            score = TransferScore(
                probe=key.probe,
                layer=layer,
                chosen=layer == curve.layer,
                chosen_by=task.metric or MAIN_METRIC[task.kind],
                metric=key.metric,
                value=estimate.value,
                ci_low=estimate.ci_low,
                ci_high=estimate.ci_high,
                examples=len(answers.tables.gold),
                chance=chance,
                verdict=verdict_against_chance(answers.tables, curves, key, layer, chance),
                fold_layers=curve.fold_layers if layer == curve.layer else "",
            )
            if score.chosen and key in rival_curves:
                (gap,) = paired_tests(curve.best, rival_curves[key].best, bootstrap)
                score = score._replace(gap=gap.difference, gap_low=gap.ci_low, gap_high=gap.ci_high)
            yield score


def _with_transfer_fields(score: TransferScore, transfer: StoredTransfer) -> TransferScore:
    """Adds the count of rows that were left out, and any test against random directions."""
    score = score._replace(left_out=transfer.left_out)
    for test in transfer.direction_tests:
        if test.probe == score.probe and test.layer == score.layer:
            return score._replace(
                correlation=test.correlation, random_bound=test.random_bound, p=test.p
            )
    return score


def _doubts(
    transfer: StoredTransfer, corpus: str, test_rows: int, bootstrap: Bootstrap
) -> Iterator[Doubt]:
    """Gives the reasons to doubt the scores of one transfer to `corpus`."""
    task = transfer.tested_task
    for caution in transfer.warnings:
        message = f"From {transfer.trained_on}: {caution.message}"
        yield Doubt(caution.kind, corpus, None, task, message)
    if test_rows < MIN_TEST_ROWS:
        message = f"Only {test_rows} test rows for other corpora's probes."
        yield Doubt("few test rows", corpus, None, task, message)
    groups_message = few_groups(bootstrap)
    if groups_message:
        yield Doubt("few test documents", corpus, None, task, groups_message)
