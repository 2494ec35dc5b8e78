"""The findings from paired tests: what an added probe or tuning changed, and which model is better.

They read rows of comparisons.csv, in which `difference` is side a less side b. A row's `scope` says
whether it is about one layer, the mean over layers, or each side's chosen layer ("best").
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analyses.finetuning.stored import TUNING_RESULTS
from pipeline.analyses.probing.presentation.views import (
    has_same_view,
    rows_where,
    series_name,
)
from pipeline.analyses.probing.stored import ProbeInfo, overall_comparisons
from pipeline.analyses.probing.study import example_noun
from pipeline.errors import describe_layers
from pipeline.report.blocks import Finding
from pipeline.report.correction import stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_verdicts
from pipeline.report.wording import join_with_and, metric_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# Findings sum up any more tasks than this, and leave their scores to the table.
TASKS_ONE_BY_ONE = 3
# What `change_tests` calls the comparison of a tuned model with its base.
TUNING = "tuning"


class Wording(NamedTuple):
    """The words for one comparison. The names of tasks follow each of the verbs."""

    subject: str
    gain_verb: str
    loss_verb: str
    neutral_verb: str
    """It follows "is not shown to"."""


def change_tests(study: StudyResults, tables: Tables) -> pd.DataFrame:
    """Picks the tests of each added probe, and those of each tuned model against its base.

    Returns:
        Rows of comparisons.csv, with the `model`, `site` and `pooling` of their side a. The tests
        of a tuned model have `TUNING` as their `comparison`.
    """
    tests = tables["comparisons"]
    bases = {}
    for model, results in study[TUNING_RESULTS].items():
        bases[model] = results.manifest.settings.base
    is_of_models = tests["comparison"] == "models"
    is_against_base = tests["model_a"].map(bases) == tests["model_b"]
    is_tuning = is_of_models & has_same_view(tests) & is_against_base
    tests = tests.assign(comparison=tests["comparison"].mask(is_tuning, TUNING))
    tests = tests[is_tuning | ~is_of_models]
    return tests.assign(model=tests["model_a"], site=tests["site_a"], pooling=tests["pooling_a"])


def comparison_wording(tests: pd.DataFrame, added_probes: Mapping[str, ProbeInfo]) -> Wording:
    """Chooses the words for those rows of `change_tests` that make one comparison."""
    first = tests.iloc[0]
    if first["comparison"] == TUNING:
        return Wording(
            subject=f"Tuning {first['model_b']}",
            gain_verb="raises the score of",
            loss_verb="lowers the score of",
            neutral_verb="change the score of",
        )
    if first["comparison"] == "mlp":
        return Wording(
            subject="The MLP",
            gain_verb="helps on",
            loss_verb="hurts on",
            neutral_verb="help or hurt on",
        )
    rival = f"the {first['probe_b']} probe"
    return Wording(
        subject=f"The {added_probes[first['probe_a']].title}",
        gain_verb=f"beats {rival} on",
        loss_verb=f"trails {rival} on",
        neutral_verb=f"differ from {rival} on",
    )


def describe_comparison(tests: pd.DataFrame, wording: Wording) -> str:
    """Gives a verdict on each task: over all its layers, and failing that at single ones."""
    task_tests = overall_comparisons(tests)
    task_sides = difference_verdicts(task_tests)
    layer_tests = tests[tests["scope"] == "layer"]
    layer_sides = difference_verdicts(layer_tests)
    verbs = {1: wording.gain_verb, -1: wording.loss_verb}

    sentences = []
    for side, verb in verbs.items():
        significant = task_tests[task_sides == side]
        if len(significant):
            sentences.append(f"{wording.subject} {verb} {_list_differences(significant)}.")
    if sentences:
        is_average = (task_tests["scope"] == "mean").all()
        scope = "On average over layers" if is_average else "At the chosen layer"
        sentences[0] = f"{scope}: {sentences[0]}"

    for side, verb in verbs.items():
        is_stated = layer_tests["task"].isin(task_tests.loc[task_sides == side, "task"])
        significant = layer_tests[(layer_sides == side) & ~is_stated]
        if len(significant):
            places = _list_layers(significant)
            sentences.append(f"{wording.subject} {verb} {places}, though not on average.")

    differs_at_a_layer = task_tests["task"].isin(layer_tests.loc[layer_sides != 0, "task"])
    undecided = task_tests[(task_sides == 0) & ~differs_at_a_layer]
    if len(undecided):
        tasks = _name_undecided_tasks(undecided, follows_others=bool(sentences))
        sentences.append(f"{wording.subject} is not shown to {wording.neutral_verb} {tasks}.")
        if len(undecided) == 1:
            sentences[-1] += stricter_test_note(_difference(undecided.iloc[0]))
    return " ".join(sentences)


def _difference(test: Any) -> Estimate:
    return Estimate.from_row(test, "difference", is_difference=True)


def _list_differences(tests: pd.DataFrame) -> str:
    """Lists tasks as in "Tense, +1.0 points (+0.5 to +1.6) of accuracy"."""
    parts = []
    for test in tests.itertuples():
        parts.append(f"{test.task}, {_difference(test)} of {metric_name(test.metric)}")
    return "; ".join(parts)


def _list_layers(layer_tests: pd.DataFrame) -> str:
    """Lists tasks as in "Tense at layer 3"."""
    parts = []
    for task, tests in layer_tests.groupby("task", sort=False):
        parts.append(f"{task} at {describe_layers(tests['layer_a'])}")
    return "; ".join(parts)


def _name_undecided_tasks(tests: pd.DataFrame, follows_others: bool) -> str:
    """Names one task with its difference, lists a few tasks, and counts many.

    Args:
        tests: A row for each task on which no difference is shown.
        follows_others: Whether an earlier sentence has given a verdict on other tasks.
    """
    if len(tests) == 1:
        test = next(tests.itertuples())
        return f"{test.task}: {_difference(test)}"
    if len(tests) <= TASKS_ONE_BY_ONE:
        return join_with_and(tests["task"])
    if follows_others:
        return f"the other {len(tests)} tasks"
    return f"any of the {len(tests)} tasks"


def model_tests(tables: Tables) -> pd.DataFrame:
    """Picks the tests between two models, each at its chosen layer."""
    return rows_where(tables["comparisons"], comparison="models", scope="best")


def model_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Says which of each two models is better.

    Models are compared only in the same view, since the pooling can matter more than the model.
    """
    pairs = model_tests(tables).groupby(["corpus", "unit", "model_a", "model_b"], sort=False)
    for (corpus, unit, model_a, model_b), pair_tests in pairs:
        noun = example_noun(study, corpus, unit)
        heading = f"Models on {corpus}: {noun}s, each at its chosen layer"
        comparable = pair_tests[has_same_view(pair_tests)]
        for _, tests in comparable.groupby(["site_a", "pooling_a"], sort=False):
            yield Finding(heading, _describe_winners(tests), (model_a, model_b))
        if comparable.empty:
            text = (
                f"{_name_side(pair_tests, 'a')} and {_name_side(pair_tests, 'b')} are not "
                "compared, as their poolings differ."
            )
            yield Finding(heading, text, (model_a, model_b))


def _name_side(tests: pd.DataFrame, side: str) -> str:
    """Names the model and view on side "a" or "b" of the first of these tests."""
    first = tests.iloc[0]
    return series_name(first[f"model_{side}"], first[f"site_{side}"], first[f"pooling_{side}"])


def _describe_winners(tests: pd.DataFrame) -> str:
    """Says on which tasks each of two models beats the other. `tests` has a row a task."""
    name_a = _name_side(tests, "a")
    name_b = _name_side(tests, "b")
    side = difference_verdicts(tests)
    verdicts = []
    if (side == 1).any():
        verdicts.append(f"{name_a} beats {name_b} on {_list_wins(tests[side == 1])}")
    if (side == -1).any():
        verdicts.append(f"{name_b} beats {name_a} on {_list_wins(tests[side == -1])}")
    if not verdicts:
        return f"{name_a} and {name_b} are not shown to differ."
    return f"{'; '.join(verdicts)}."


def _list_wins(tests: pd.DataFrame) -> str:
    """Lists the tasks that one side wins. A single task is given with the winner's lead."""
    if len(tests) > 1:
        return join_with_and(tests["task"])
    test = next(tests.itertuples())
    lead = _difference(test)
    if lead.value < 0:
        lead = lead.reversed()
    return f"{test.task}, by {str(lead).replace('+', '')}"
