"""What the probes found, in sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.finetuning.stored import TUNING_RESULTS
from pipeline.analyses.probing.presentation.series import (
    chosen_layers,
    first_probes,
    is_first_pooling,
    quoted_layers,
    scored_layers,
)
from pipeline.analyses.probing.stored import LEAK, overall
from pipeline.analyses.probing.study import added_probes, example_noun
from pipeline.errors import layers_named
from pipeline.report.blocks import Finding
from pipeline.report.lines import margin_sides, sides
from pipeline.report.wording import change, level, listed, metric_name, spoken
from pipeline.store.scores import ALPHA, Tables
from pipeline.store.study_results import StudyResults

GROUP = ["corpus", "unit", "model", "pooling"]
_AS_GROUP = {"model_a": "model", "pooling_a": "pooling"}
# More are summed up, and left to the table.
_TASKS_ONE_BY_ONE = 3
TUNING = "tuning"


def probe_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    if tables["best_layers"].empty:
        return
    best, added = first_probes(quoted_layers(tables)), added_probes(study)
    spans = tables["span_scores"].query("probe not in @added").dropna(subset="value")
    tests = changes(study, tables)
    for key, own in best.assign(first=is_first_pooling(best)).groupby(GROUP, sort=False):
        corpus, unit, model, pooling = key
        sentences = list(
            map(_task, own.itertuples()) if len(own) <= _TASKS_ONE_BY_ONE else _all(own)
        )
        sentences += map(_spans, spans[(spans[GROUP] == list(key)).all(axis=1)].itertuples())
        heading = f"{model} ({pooling}) on {corpus}: {example_noun(study, corpus, unit)}s"
        folded = not own["first"].iloc[0]
        yield from (Finding(heading, sentence, (model,), folded) for sentence in sentences)
        mine = tests[(tests[GROUP] == list(key)).all(axis=1)]
        for (comparison, other), part in mine.groupby(["comparison", "model_b"], sort=False):
            if comparison == TUNING:
                words = (
                    f"Tuning {other}",
                    "raises the score of",
                    "lowers the score of",
                    "change the score of",
                )
            elif comparison == "mlp":
                words = "The MLP", "helps on", "hurts on", "help or hurt on"
            else:
                rival = f"the {part['probe_b'].iloc[0]} probe"
                title = f"The {added[part['probe_a'].iloc[0]].title}"
                words = title, f"beats {rival} on", f"trails {rival} on", f"differ from {rival} on"
            yield Finding(heading, _compared(part, *words), (model, other), folded)
    yield from _models(
        study, tables["comparisons"].query("comparison == 'models' and scope == 'best'")
    )


def changes(study: StudyResults, tables: Tables) -> pd.DataFrame:
    """The tests of each added probe, and of each tuned model against its base."""
    tests = tables["comparisons"]
    bases = {
        name: results.manifest.settings.base for name, results in study[TUNING_RESULTS].items()
    }
    of_models = tests["comparison"] == "models"
    alike = tests["pooling_a"] == tests["pooling_b"]
    tuned = of_models & alike & (tests["model_a"].map(bases) == tests["model_b"])
    tests = tests.assign(comparison=tests["comparison"].where(~tuned, TUNING))[tuned | ~of_models]
    return tests.assign(**{new: tests[old] for old, new in _AS_GROUP.items()})


def score_said(row: Any) -> str:
    return f"{metric_name(row.metric)} {level(row.value, row.metric, row.ci_low, row.ci_high)}"


def layer_said(row: Any) -> str:
    """Where a quoted score is from. It names one layer only if the score is that layer's."""
    layers = scored_layers(row)
    if len(layers) == 1:
        return f"layer {layers[0]}"
    return f"the layers that the folds chose ({chosen_layers(row)})"


def _task(row: Any) -> str:
    if pd.isna(row.value):
        return f"{row.task} has no {metric_name(row.metric)}, as its test rows have one label."
    if not row.above_chance:
        corrected = " after correction" if row.ci_low > row.chance else ""
        leak = f" {LEAK}" if row.below_chance else ""
        return (
            f"{row.task} is not shown to be above chance{corrected}: {score_said(row)} at "
            f"{layer_said(row)}.{leak}"
        )
    others = f" Layers not shown to be worse: {row.tied_layers}." if row.tied_layers else ""
    return f"{row.task} is read at {layer_said(row)} with {score_said(row)}.{_margin(row)}{others}"


def _spans(row: Any) -> str:
    return f"At {layer_said(row)}, {row.task} has {score_said(row)}.{_margin(row)}"


def _margin(row: Any) -> str:
    if pd.isna(row.baseline):
        return ""
    side = "not clearly different from"
    if row.margin_q < ALPHA:
        side = "above" if row.margin > 0 else "below"
    margin = change(row.margin, row.metric, row.margin_low, row.margin_high)
    sentence = f" That is {side} the best baseline, {spoken(row.baseline)}: {margin}."
    if row.margin_q >= ALPHA and (row.margin_low > 0 or row.margin_high < 0):
        sentence += " That interval excludes zero, but the corrected test is stricter."
    return sentence


def _all(best: pd.DataFrame) -> Iterator[str]:
    """The tasks, sorted by their verdict."""
    yield from map(_task, best[best["value"].isna()].itertuples())
    best = best.dropna(subset="value")
    read = best[best["above_chance"].astype(bool)]
    side, has_baseline = margin_sides(read), read["baseline"].notna()
    if len(ahead := read[side > 0]):
        yield (
            f"It beats every baseline on {len(ahead)} of {len(best)} tasks: "
            f"{listed(ahead['task'])}."
        )
        # Margins in two metrics have no order.
        alike = ahead[ahead["metric"] == ahead["metric"].mode()[0]]
        top = next(alike.nlargest(1, "margin").itertuples())
        yield (
            f"Its widest margin in {metric_name(top.metric)} is on {top.task}, at "
            f"{layer_said(top)}: {change(top.margin, top.metric, top.margin_low, top.margin_high)} "
            f"over {spoken(top.baseline)}."
        )
    behind = read[side < 0]
    behind = behind.assign(task=[f"{r.task} ({spoken(r.baseline)})" for r in behind.itertuples()])
    for rows, saying in (
        (read[~has_baseline], "It is above chance on {}. No baselines were run."),
        (
            read[has_baseline & (side == 0)],
            "On {} it is above chance, but not clearly different from the best baseline.",
        ),
        (behind, "It is above chance but below a baseline on {}."),
        (best.drop(read.index), "It is not shown to be above chance on {}."),
        (best[best["below_chance"]], "On {} it is below chance, which is a sign of a leak."),
    ):
        if len(rows):
            yield saying.format(listed(rows["task"]))


def gain_said(row: Any) -> str:
    return change(row.difference, row.metric, row.ci_low, row.ci_high)


def _compared(tests: pd.DataFrame, subject: str, better: str, worse: str, neither: str) -> str:
    """A verdict for each task: over the layers, and failing that at single ones."""
    means, cells = overall(tests), tests[tests["scope"] == "layer"]
    side, at_layers, sentences = sides(means), sides(cells), []
    over = "On average over layers" if (means["scope"] == "mean").all() else "At the chosen layer"
    for sign, verb in ((1, better), (-1, worse)):
        if len(rows := means[side == sign]):
            gains = [
                f"{row.task}, {gain_said(row)} of {metric_name(row.metric)}"
                for row in rows.itertuples()
            ]
            sentences.append(f"{subject} {verb} {'; '.join(gains)}.")
    if sentences:
        sentences[0] = f"{over}: {sentences[0]}"
    for sign, verb in ((1, better), (-1, worse)):
        rows = cells[(at_layers == sign) & ~cells["task"].isin(means.loc[side == sign, "task"])]
        if len(rows):
            places = [
                f"{task} at {layers_named(own['layer_a'])}"
                for task, own in rows.groupby("task", sort=False)
            ]
            sentences.append(f"{subject} {verb} {'; '.join(places)}, though not on average.")
    rest = means[(side == 0) & ~means["task"].isin(cells.loc[at_layers != 0, "task"])]
    if len(rest):
        tasks = listed(rest["task"])
        if len(rest) > _TASKS_ONE_BY_ONE:
            tasks = f"the other {len(rest)} tasks" if sentences else f"any of the {len(rest)} tasks"
        gain = f": {gain_said(next(rest.itertuples()))}" if len(rest) == 1 else ""
        sentences.append(f"{subject} is not shown to {neither} {tasks}{gain}.")
    return " ".join(sentences)


def _models(study: StudyResults, tests: pd.DataFrame) -> Iterator[Finding]:
    """Only under one pooling, which can matter more than the model."""
    for (corpus, unit, a, b), pair in tests.groupby(
        ["corpus", "unit", "model_a", "model_b"], sort=False
    ):
        heading = (
            f"Models on {corpus}: {example_noun(study, corpus, unit)}s, each at its chosen layer"
        )
        alike = pair[pair["pooling_a"] == pair["pooling_b"]]
        for pooling, part in alike.groupby("pooling_a", sort=False):
            side, first, second = sides(part), f"{a} ({pooling})", f"{b} ({pooling})"
            verdicts = [
                f"{winner} beats {loser} on "
                + listed(
                    f"{row.task}, by {_lead(row, sign)}" if len(rows) == 1 else row.task
                    for row in rows.itertuples()
                )
                for sign, winner, loser in ((1, first, second), (-1, second, first))
                if len(rows := part[side == sign])
            ]
            verdict = "; ".join(verdicts) or f"{first} and {second} are not shown to differ"
            yield Finding(heading, f"{verdict}.", (a, b))
        if alike.empty:
            both = f"{a} ({pair['pooling_a'].iloc[0]}) and {b} ({pair['pooling_b'].iloc[0]})"
            advice = "Add mean to `embed.pooling`."
            yield Finding(
                heading, f"{both} are not compared, as their poolings differ. {advice}", (a, b)
            )


def _lead(row: Any, sign: int) -> str:
    low, high = sorted((sign * row.ci_low, sign * row.ci_high))
    return change(sign * row.difference, row.metric, low, high).replace("+", "")
