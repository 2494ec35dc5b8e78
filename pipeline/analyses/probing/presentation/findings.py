"""What the probes found, in sentences that researchers publish.

Each view of a model gets a heading. Under it stand the verdicts on its tasks, and then those on
what an added probe or tuning changed. Next comes where each family of tasks peaks. The verdicts
between models come last.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.probing.presentation.attention_findings import describe_unchanged_attention
from pipeline.analyses.probing.presentation.comparison_findings import (
    TASKS_ONE_BY_ONE,
    change_tests,
    comparison_wording,
    describe_comparison,
    model_findings,
)
from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.families import family_findings
from pipeline.analyses.probing.presentation.series import first_probes, layer_phrase, quoted_layers
from pipeline.analyses.probing.presentation.views import group_by_view, is_first_view
from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.analyses.probing.stored import LEAK
from pipeline.analyses.probing.study import added_probes
from pipeline.report.blocks import Finding
from pipeline.report.correction import above_chance_note, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.lines import margin_verdicts
from pipeline.report.wording import (
    capitalise_first,
    condition_name,
    join_with_and,
    metric_name,
    probe_name,
)
from pipeline.stats.conventions import ALPHA
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def probe_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """States the findings of each view of each model, and then those between models."""
    if tables["best_layers"].empty:
        return
    quoted = with_named_covariates(study, quoted_layers(tables), "baseline")
    token_probes = quoted[quoted["probe"].isin(TOKEN_KINDS)]
    best = first_probes(quoted)
    best = best.assign(is_first_view=is_first_view(best))
    added = added_probes(study)
    spans = tables["span_scores"].dropna(subset="value")
    spans = with_named_covariates(study, spans[~spans["probe"].isin(list(added))], "baseline")
    changes = change_tests(study, tables)

    for view, tasks in group_by_view(best):
        heading = view.heading(study)
        token_rows = view.select(token_probes)
        folded = not tasks["is_first_view"].iloc[0] and token_rows.empty
        # A token probe may read what the mean hides, so each kind gets a verdict of its own.
        for rows in (tasks, *(rows for _, rows in token_rows.groupby("probe", sort=False))):
            name = capitalise_first(probe_name(rows["probe"].iloc[0]))
            prefix = f"{name}: " if len(token_rows) else ""
            for text in _describe_tasks(rows):
                yield Finding(heading, prefix + text, (view.model,), folded)
        for text in describe_unchanged_attention(study, view):
            yield Finding(heading, text, (view.model,), folded)
        for row in view.select(spans).itertuples():
            yield Finding(heading, _describe_span_score(row), (view.model,), folded)
        comparisons = view.select(changes).groupby(["comparison", "model_b"], sort=False)
        for (_, other_model), tests in comparisons:
            text = describe_comparison(tests, comparison_wording(tests, added))
            yield Finding(heading, text, (view.model, other_model), folded)
    yield from family_findings(study, tables)
    yield from model_findings(study, tables)


def _describe_tasks(tasks: pd.DataFrame) -> Iterator[str]:
    """Describes a few tasks one by one, and sums up many. `tasks` are one view's quoted rows."""
    if len(tasks) <= TASKS_ONE_BY_ONE:
        for row in tasks.itertuples():
            yield _describe_task(row)
        return
    for row in tasks[tasks["value"].isna()].itertuples():
        yield _describe_task(row)
    yield from _summarise_tasks(tasks.dropna(subset="value"))


def _describe_task(row: Any) -> str:
    """Gives the verdict on one task, with its score and its margin over the best baseline."""
    if pd.isna(row.value):
        return f"{row.task} has no {metric_name(row.metric)}, as its test rows have one label."
    score = Estimate.from_row(row).with_metric()
    if not row.above_chance:
        correction = above_chance_note(Estimate.from_row(row), row.chance)
        leak = f" {LEAK}" if row.below_chance else ""
        return (
            f"{row.task} is not shown to be above chance: {score} at "
            f"{layer_phrase(row)}.{correction}{leak}"
        )
    text = f"{row.task} is read at {layer_phrase(row)} with {score}.{_describe_margin(row)}"
    if row.tied_layers:
        text += f" Layers not shown to be worse: {row.tied_layers}."
    return text


def _describe_span_score(row: Any) -> str:
    """Quotes a row of span_scores.csv."""
    score = Estimate.from_row(row).with_metric()
    return f"At {layer_phrase(row)}, {row.task} has {score}.{_describe_margin(row)}"


def _describe_margin(row: Any) -> str:
    """Gives the sentences on the best baseline after a space, or nothing if none was run."""
    if pd.isna(row.baseline):
        return ""
    margin = Estimate.from_row(row, "margin", is_difference=True)
    relation = "not clearly different from"
    if row.margin_q < ALPHA:
        relation = "above" if margin.value > 0 else "below"
    text = f" That is {relation} the best baseline, {condition_name(row.baseline)}: {margin}."
    return text + stricter_test_note(margin, row.margin_q < ALPHA)


def _summarise_tasks(tasks: pd.DataFrame) -> Iterator[str]:
    """Sorts the tasks by their verdict, and gives a sentence for each verdict that occurs."""
    above_chance = tasks[tasks["above_chance"].astype(bool)]
    side = margin_verdicts(above_chance)
    has_baseline = above_chance["baseline"].notna()

    ahead = above_chance[side > 0]
    if len(ahead):
        names = join_with_and(ahead["task"])
        yield f"It beats every baseline on {len(ahead)} of {len(tasks)} tasks: {names}."
        yield _describe_widest_margin(ahead)

    without_baseline = above_chance[~has_baseline]
    if len(without_baseline):
        tasks = join_with_and(without_baseline["task"])
        yield f"It is above chance on {tasks}. No baselines were run."

    undecided = above_chance[has_baseline & (side == 0)]
    if len(undecided):
        names = join_with_and(undecided["task"])
        yield f"On {names} it is above chance, but not clearly different from the best baseline."

    behind = above_chance[side < 0]
    if len(behind):
        names = join_with_and(
            f"{row.task} ({condition_name(row.baseline)})" for row in behind.itertuples()
        )
        yield f"It is above chance but below a baseline on {names}."

    not_above_chance = tasks.drop(above_chance.index)
    if len(not_above_chance):
        yield f"It is not shown to be above chance on {join_with_and(not_above_chance['task'])}."

    below_chance = tasks[tasks["below_chance"]]
    if len(below_chance):
        tasks = join_with_and(below_chance["task"])
        yield f"On {tasks} it is below chance, which is a sign of a leak."


def _describe_widest_margin(tasks: pd.DataFrame) -> str:
    """Names the task that leads its best baseline by the most."""
    # Margins in different metrics cannot be ranked, so only the commonest metric is considered.
    commonest_metric = tasks["metric"].mode()[0]
    comparable = tasks[tasks["metric"] == commonest_metric]
    widest = next(comparable.nlargest(1, "margin").itertuples())
    margin = Estimate.from_row(widest, "margin", is_difference=True)
    return (
        f"Its widest margin in {metric_name(widest.metric)} is on {widest.task}, at "
        f"{layer_phrase(widest)}: {margin} over {condition_name(widest.baseline)}."
    )
