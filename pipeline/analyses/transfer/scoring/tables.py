"""transfer.csv: each probe on its own corpus and on others, at the layers that were kept."""

from collections import defaultdict
from collections.abc import Iterator
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.cautions import seen_in_tuning
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, DirectionTest, Transferred
from pipeline.stats.inference.bootstrap import Bootstrap, Estimate
from pipeline.stats.inference.cautions import Doubt, few_groups
from pipeline.stats.inference.chance import chance_level, side_of_chance
from pipeline.stats.inference.curves import FURTHER_METRICS, Curve, CurveKey, only, score_task
from pipeline.stats.inference.significance import benjamini_hochberg, paired_tests
from pipeline.stats.splitting.folds import MIN_TEST_ROWS
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.scores import ALPHA, MAIN_METRIC, Tables
from pipeline.store.study_results import StudyResults

_VERDICTS = {1: "above chance", 0: "not shown to differ from chance", -1: "below chance"}
# The score differs from chance, but a random direction could have given it.
_ARBITRARY = "not shown to transfer"


class Cell(NamedTuple):
    model: str
    unit: str
    task: str
    pooling: str
    trained_on: str
    tested_on: str
    tested_task: str


class CellScore(NamedTuple):
    probe: str
    layer: int
    chosen: bool
    """Whether the training corpus chose this layer."""
    chosen_by: str
    metric: str
    value: float
    ci_low: float
    ci_high: float
    examples: int
    chance: float
    verdict: str | None
    gap: float
    """Against the tested corpus's own probe, on the same rows and each at its chosen layer."""
    gap_low: float
    gap_high: float
    left_out: int
    correlation: float = nan
    """Of the probe's outputs with the labels. It and the next two are one test for all metrics."""
    random_bound: float = nan
    p: float = nan


def transfer_tables(study: StudyResults, draws: int) -> Tables:
    rows: list[tuple[object, ...]] = []
    doubts: list[Doubt] = []
    for (place, name, pooling), transfers in _by_tested_task(study).items():
        own = _probed_task(study, place, name, pooling)
        tables = [
            Predictions.read(study[TRANSFER_RESULTS][place.corpus], t.file) for t in transfers
        ]
        own_tables = [Predictions.read(study[PROBE_RESULTS][place], own.file)] if own else []
        bootstrap = Bootstrap.of([part.examples for part in (*own_tables, *tables)], draws)
        own_curves = {}
        if own:
            own_curves = score_task(own.kind, own_tables[0], bootstrap, FURTHER_METRICS)
            cell = Cell(place.model, place.unit, name, pooling, place.corpus, place.corpus, name)
            rows += [
                cell + score
                for score in _scores(own, own_tables[0], own_curves, {}, None, bootstrap)
            ]
        for transfer, part in zip(transfers, tables, strict=True):
            source = place._replace(corpus=transfer.trained_on)
            task = _probed_task(study, source, transfer.task, pooling)
            assert task
            curves = score_task(task.kind, part, bootstrap, FURTHER_METRICS)
            ends = source.corpus, place.corpus
            cell = Cell(place.model, place.unit, task.name, pooling, *ends, name)
            rivals = own_curves
            if own and transfer.left_out:
                is_shared = own_tables[0].examples["example"].isin(part.examples["example"])
                on_shared = only(own_tables[0], np.flatnonzero(is_shared))
                rivals = score_task(own.kind, on_shared, bootstrap, FURTHER_METRICS)
            rows += [
                cell + score for score in _scores(task, part, curves, rivals, transfer, bootstrap)
            ]
            doubts += _doubts(transfer, place.corpus, len(part.examples), bootstrap)
            doubts += seen_in_tuning(place, name, part.examples, study)
    table = pd.DataFrame(rows, columns=Cell._fields + CellScore._fields)
    warnings = pd.DataFrame(doubts, columns=Doubt._fields)
    return {"transfer": beyond_random_directions(table), "warnings": warnings}


def beyond_random_directions(table: pd.DataFrame) -> pd.DataFrame:
    """Add `q`, and keep a verdict on another corpus only where the probe's direction stands out.

    A kind of probe's tests are corrected together over the whole study. Those at the chosen layers,
    which the findings quote, are one family, and those at the other kept layers are another.
    """
    if table.empty:
        return table.assign(q=nan)
    keys = [*Cell._fields, "probe", "layer"]
    tests = table.dropna(subset="p").drop_duplicates(keys)
    q = tests.groupby(["probe", "chosen"])["p"].transform(benjamini_hochberg)
    table = table.merge(tests[keys].assign(q=q.astype(float)), "left", keys)
    side = table["verdict"].map({verdict: side for side, verdict in _VERDICTS.items()})
    stands_out = (table["q"] < ALPHA) & (np.sign(table["correlation"]) == side)
    is_abroad = table["trained_on"] != table["tested_on"]
    is_arbitrary = is_abroad & side.isin([1, -1]) & ~stands_out
    return table.assign(verdict=table["verdict"].mask(is_arbitrary, _ARBITRARY))


def _by_tested_task(study: StudyResults) -> dict[tuple[Place, str, str], list[Transferred]]:
    """A task that only lends its probes has an entry too, for its own score."""
    found: dict[tuple[Place, str, str], list[Transferred]] = defaultdict(list)
    for corpus, results in study[TRANSFER_RESULTS].items():
        for t in results.manifest.transfers:
            found[Place(t.model, t.trained_on, t.unit), t.task, t.view.name] += []
            found[Place(t.model, corpus, t.unit), t.tested_task, t.view.name].append(t)
    return found


def _probed_task(study: StudyResults, place: Place, name: str, pooling: str) -> ProbedTask | None:
    tasks = study[PROBE_RESULTS][place].manifest.tasks
    return next((task for task in tasks if (task.name, task.view.name) == (name, pooling)), None)


def _scores(
    task: ProbedTask,
    tables: Predictions,
    curves: dict[CurveKey, Curve],
    own: dict[CurveKey, Curve],
    transfer: Transferred | None,
    bootstrap: Bootstrap,
) -> Iterator[CellScore]:
    """`task` is the one that trained the probes. On their own corpus there is no `transfer`."""
    left_out = transfer.left_out if transfer else 0
    tests: dict[tuple[str, int], DirectionTest] = {}
    if transfer:
        tests = {(test.probe, test.layer): test for test in transfer.direction_tests}
    gold = tables.predictions["gold"][: len(tables.examples)]
    chosen_by = task.metric or MAIN_METRIC[task.kind]
    for key, curve in curves.items():
        if key.condition != "task" or key.metric in ("information", "selectivity"):
            continue
        kept = task.kept.get(key.probe, [])
        chance = chance_level(key.metric, gold) if gold.nunique() > 1 else nan
        intervals = np.column_stack(curve.intervals())
        for layer in sorted({*kept, curve.layer}):
            chosen = layer == curve.layer
            score = Estimate(*intervals[curve.numbers.index(layer)])
            gap = Estimate(nan, nan, nan)
            verdict = _VERDICTS[side_of_chance(score, chance, curve.best.holders)]
            if chosen and key in own:
                rival = own[key].at([own[key].layer])
                gap = Estimate(*next(paired_tests(curve.at([layer]), rival, bootstrap))[:3])
            judged = chance, None if isnan(chance + score.value) else verdict
            which = key.probe, layer, chosen, chosen_by, key.metric
            row = CellScore(*which, *score, len(gold), *judged, *gap, left_out)
            test = tests.get((key.probe, layer))
            if test:
                row = row._replace(
                    correlation=test.correlation, random_bound=test.random_bound, p=test.p
                )
            yield row


def _doubts(transfer: Transferred, corpus: str, rows: int, bootstrap: Bootstrap) -> Iterator[Doubt]:
    where = corpus, None, transfer.tested_task
    for caution in transfer.warnings:
        yield Doubt(caution.kind, *where, f"From {transfer.trained_on}: {caution.message}")
    if rows < MIN_TEST_ROWS:
        yield Doubt("few test rows", *where, f"Only {rows} test rows for other corpora's probes.")
    if narrow := few_groups(bootstrap):
        yield Doubt("few test documents", *where, narrow)
