"""Paired tests between two versions of a study, such as two experiments, task by task.

The test is the report's own for one model against another: each side is scored at its chosen layer
on the same test examples, with an allowance for that choice. Two versions number their examples
differently, so here they are matched by their texts and labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import nan
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.scoring.comparisons import with_choice_variance
from pipeline.analyses.probing.stored import TREE_KINDS, ProbedTask, ProbeManifest
from pipeline.errors import layer_ranges
from pipeline.stats.conventions import ALPHA, MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import Curve, CurveKey, score_task, select_examples
from pipeline.stats.inference.significance import family_q_values, paired_tests
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.results import Results

Key = TypeVar("Key")
ProbeResults = Mapping[Place, Results[ProbeManifest]]

BETTER = "better"
WORSE = "worse"
UNCLEAR = "unclear"
IDENTICAL = "identical"
UNPAIRED = "unpaired"
# The tests of one pair of sides are corrected together, over its tasks.
PAIR_COLUMNS = [
    "corpus", "unit", "model_before", "site_before", "pooling_before", "probe_before",
    "model_after", "site_after", "pooling_after", "probe_after",
]  # fmt: skip
# Those of the examples' columns that do not depend on what else is in the study.
_TEXT_COLUMNS = ("text", "digest", "context", "passage")


class Change(NamedTuple):
    """One task in two versions. Without a test, the fields from `metric` on may be empty."""

    corpus: str
    unit: str
    task: str
    model_before: str
    site_before: str
    pooling_before: str
    probe_before: str
    model_after: str
    site_after: str
    pooling_after: str
    probe_after: str
    metric: str = ""
    layer_before: str = ""
    layer_after: str = ""
    """Each names every layer that its score is from, as "4, 5" where the folds chose two."""
    value_before: float = nan
    value_after: float = nan
    """Both are scores on the examples that were paired."""
    difference: float = nan
    """After less before."""
    ci_low: float = nan
    ci_high: float = nan
    p: float = nan
    q: float = nan
    verdict: str = UNCLEAR
    examples: int | None = None
    note: str = ""
    """Why there is no test, or what else differs between the two sides."""


class _Side(NamedTuple):
    """One version's results for a task, with one model, site and pooling."""

    place: Place
    task: ProbedTask
    results: Results[ProbeManifest]

    def read(self) -> Predictions:
        """Read the probes' predictions of the real labels, without baselines and controls."""
        examples, runs, predictions = Predictions.read(self.results, self.task.file)
        is_wanted = (runs["condition"] == "task").to_numpy()
        rows = np.repeat(is_wanted, len(examples))
        return Predictions(examples, runs[is_wanted].reset_index(drop=True), predictions[rows])


@dataclass
class Changes:
    """All that differs between the probes of two versions."""

    table: pd.DataFrame
    """A row for each `Change`."""
    only_before: list[str] = field(default_factory=list)
    only_after: list[str] = field(default_factory=list)
    """These two describe the results that have nothing to be compared with."""


class _Unpaired(Exception):
    """The two sides cannot be paired. The message says why."""


def compare_versions(before: ProbeResults, after: ProbeResults, draws: int) -> Changes:
    """Test every task that both versions have probed.

    Args:
        before: One version's results of the probe stage.
        after: The other's.
        draws: The size of each task's bootstrap.
    """
    sides_before = _sides_by_task(before)
    sides_after = _sides_by_task(after)
    rows: list[Change] = []
    compared_before = set()
    for key, sides in sides_before.items():
        for old, new in _matching_sides(sides, sides_after.get(key, [])):
            rows += _compare_sides(old, new, draws)
            compared_before.add(_describe_side(old))
    changes = Changes(_with_verdicts(pd.DataFrame(rows, columns=Change._fields)))
    changes.only_before = [_describe_task(*key) for key in sides_before if key not in sides_after]
    changes.only_after = [_describe_task(*key) for key in sides_after if key not in sides_before]
    for key, sides in sides_before.items():
        for name in map(_describe_side, sides):
            if key in sides_after and name not in (*compared_before, *changes.only_before):
                changes.only_before.append(name)
    return changes


def _sides_by_task(results: ProbeResults) -> dict[tuple[str, str, str], list[_Side]]:
    """Group a version's results by corpus, unit and task."""
    sides: dict[tuple[str, str, str], list[_Side]] = {}
    for place, of_place in results.items():
        for task in of_place.manifest.tasks:
            key = (place.corpus, place.unit, task.name)
            sides.setdefault(key, []).append(_Side(place, task, of_place))
    return sides


def _describe_task(corpus: str, unit: str, task: str) -> str:
    return f"{task} of {corpus}" if unit == "sentence" else f"the word task {task} of {corpus}"


def _describe_side(side: _Side) -> str:
    return f"{side.place.model} ({side.task.site}, {side.task.pooling})"


def _match(before: Sequence[Key], after: Sequence[Key]) -> list[tuple[Key, Key]]:
    """Say which of one version's models, views or probes to compare with which of the other's.

    One that both have is compared with itself. New ones are compared with those that they replace,
    in order if they are as many. One that replaces nothing is compared with the first of `before`.
    """
    pairs = [(key, key) for key in after if key in before]
    gone = [key for key in before if key not in after]
    new = [key for key in after if key not in before]
    if len(gone) == len(new):
        return pairs + list(zip(gone, new, strict=True))
    return pairs + list(product(gone or before[:1], new))


def _matching_sides(before: list[_Side], after: list[_Side]) -> Iterator[tuple[_Side, _Side]]:
    """Match the models of one task, and then their sites and poolings."""
    models_before = list(dict.fromkeys(side.place.model for side in before))
    models_after = list(dict.fromkeys(side.place.model for side in after))
    for old_model, new_model in _match(models_before, models_after):
        old_views = {side.task.view: side for side in before if side.place.model == old_model}
        new_views = {side.task.view: side for side in after if side.place.model == new_model}
        for old_view, new_view in _match(list(old_views), list(new_views)):
            yield old_views[old_view], new_views[new_view]


def _compare_sides(before: _Side, after: _Side, draws: int) -> Iterator[Change]:
    """Test each probe of one side against its counterpart on the other."""
    old_tables = before.read()
    new_tables = after.read()
    untested = []
    for old_probe, new_probe in _match(_probe_names(old_tables), _probe_names(new_tables)):
        old_side = (before.place.model, before.task.site, before.task.pooling, old_probe)
        new_side = (after.place.model, after.task.site, after.task.pooling, new_probe)
        task = (before.place.corpus, before.place.unit, before.task.name)
        untested.append(Change(*task, *old_side, *new_side))
    try:
        if before.task.kind != after.task.kind:
            raise _Unpaired(f"it was a {before.task.kind} and is now a {after.task.kind}")
        old_paired, new_paired = _pair_examples(old_tables, new_tables, before.task.kind)
    except _Unpaired as reason:
        for change in untested:
            yield change._replace(verdict=UNPAIRED, note=str(reason))
        return

    bootstrap = Bootstrap.of([old_paired.examples, new_paired.examples], draws)
    kind = before.task.kind
    # `probe.metric` may be what changed. Both sides are then scored as the earlier one was.
    metrics = [before.task.metric or MAIN_METRIC[kind], MAIN_METRIC[kind]]
    old_curves = score_task(kind, old_paired, bootstrap, metrics)
    new_curves = score_task(kind, new_paired, bootstrap, metrics)
    note = _describe_data(before.task, after.task, old_tables, new_tables)
    for change in untested:
        for metric in metrics:
            old = old_curves.get(CurveKey(change.probe_before, "task", metric))
            new = new_curves.get(CurveKey(change.probe_after, "task", metric))
            if old and new:
                break
        assert old and new, "every probe is scored in the main metric"
        is_constant = (
            old.layer in before.task.constant_layers and new.layer in after.task.constant_layers
        )
        tested = _test(change, old, new, bootstrap, is_constant)
        yield tested._replace(metric=metric, examples=len(old_paired.examples), note=note)


def _probe_names(tables: Predictions) -> list[str]:
    """List a task's probes, beginning with the plain one."""
    return list(dict.fromkeys(tables.runs["probe"]))


def _scored_layers(curve: Curve) -> str:
    """Write the chosen layer, or all those that the folds chose."""
    return layer_ranges(sorted(set(curve.chosen)))


def _test(
    change: Change, before: Curve, after: Curve, bootstrap: Bootstrap, is_constant: bool
) -> Change:
    """Fill in the scores and the test. `is_constant` says that both layers know nothing."""
    change = change._replace(
        layer_before=_scored_layers(before),
        layer_after=_scored_layers(after),
        value_before=before.best.estimate().value,
        value_after=after.best.estimate().value,
    )
    has_same_choice = before.chosen == after.chosen and before.numbers == after.numbers
    if has_same_choice and np.array_equal(before.draws, after.draws, equal_nan=True):
        # The experiment did not reach this task, so it should not count among the tests.
        return change._replace(difference=0.0, verdict=IDENTICAL)
    scores_after = with_choice_variance(after, seed=0)
    scores_before = with_choice_variance(before, seed=1)
    test = next(paired_tests(scores_after, scores_before, bootstrap))
    return change._replace(
        difference=test.difference,
        ci_low=test.ci_low,
        ci_high=test.ci_high,
        p=1.0 if is_constant else test.p,
    )


def _pair_examples(
    before: Predictions, after: Predictions, kind: str
) -> tuple[Predictions, Predictions]:
    """Select the same test examples on both sides, in the same order and in the same units.

    One side may lack some of the other's examples, as when a model drops texts that are too long.
    If each has some of its own, the splits or the corpus changed. Much of a difference would then
    be the luck of the training rows, which a paired test does not see.

    Raises:
        _Unpaired: In that case, or if the labels differ.
    """
    columns = [name for name in _TEXT_COLUMNS if name in before.examples and name in after.examples]
    old_texts = before.examples[columns].astype(str)
    new_texts = after.examples[columns].astype(str)
    old_rows, new_rows = _shared_rows(
        old_texts.assign(label=_labels(before, kind)), new_texts.assign(label=_labels(after, kind))
    )
    needed = min(len(old_texts), len(new_texts))
    shared_texts = len(_shared_rows(old_texts, new_texts)[0])
    if shared_texts < needed:
        raise _Unpaired(
            f"the test rows differ ({len(old_texts):,} before, {len(new_texts):,} after, "
            f"{shared_texts:,} in both)"
        )
    if len(old_rows) < needed:
        raise _Unpaired(f"the labels differ on {needed - len(old_rows):,} of {needed:,} test rows")

    before = select_examples(before, old_rows)
    after = select_examples(after, new_rows)
    # The bootstrap must draw the same units for both sides. The coarser groups are the safer ones.
    coarser = min(before.examples, after.examples, key=lambda table: table["group"].nunique())
    units = {name: coarser[name].to_numpy() for name in ("sentence", "group")}
    before = before._replace(examples=before.examples.assign(**units))
    after = after._replace(examples=after.examples.assign(**units))
    return before, after


def _labels(tables: Predictions, kind: str) -> NDArray:
    """Write the label of each test example as text. That of a tree is its words' heads."""
    if kind in TREE_KINDS:
        return np.array([str(list(heads)) for heads in tables.examples["heads"]])
    return np.asarray(tables.gold.astype(str))


def _shared_rows(before: pd.DataFrame, after: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """Find the positions of the rows that both tables have. Repeats are matched one to one."""
    columns = list(before.columns)
    numbered = []
    for table in (before, after):
        repeat = table.groupby(columns, dropna=False).cumcount()
        numbered.append(table.assign(repeat=repeat, position=np.arange(len(table))))
    shared = numbered[0].merge(numbered[1], on=[*columns, "repeat"])
    return shared["position_x"].to_numpy(), shared["position_y"].to_numpy()


def _describe_data(
    before: ProbedTask, after: ProbedTask, old_tables: Predictions, new_tables: Predictions
) -> str:
    """Say if the two sides had different numbers of test examples, or of all examples."""
    old_tested = len(old_tables.examples)
    new_tested = len(new_tables.examples)
    if old_tested != new_tested:
        return (
            f"there were {old_tested:,} test rows and are now {new_tested:,}, and both scores are "
            f"on the {min(old_tested, new_tested):,} that they share"
        )
    old_total = sum(before.examples.values())
    new_total = sum(after.examples.values())
    if old_total != new_total:
        return f"the test rows are the same, of {old_total:,} rows before and {new_total:,} after"
    return ""


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Correct the p-values over each pair's tasks, and give the tested rows their verdicts."""
    table = table.astype({"examples": "Int64"})
    table["q"] = family_q_values(table.dropna(subset="p"), PAIR_COLUMNS)
    is_significant = table["q"] < ALPHA
    table.loc[is_significant & (table["difference"] > 0), "verdict"] = BETTER
    table.loc[is_significant & (table["difference"] < 0), "verdict"] = WORSE
    return table
