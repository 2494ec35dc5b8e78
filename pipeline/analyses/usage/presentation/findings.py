"""Says in sentences where a concept is decodable, where the model uses it, and where the two part.

Only some layers may have been tested. So a claim of absence always names the layers that it holds
for.
"""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.usage.stored import BEFORE, ERASE, ERASED, FRESH, RANDOM, STEER
from pipeline.errors import describe_layers
from pipeline.report.blocks import Finding
from pipeline.report.correction import above_chance_note, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.wording import join_with_and, metric_name
from pipeline.stats.conventions import LOSS
from pipeline.store.scores import Tables

_BEHAVIOURS = {"words": "word prediction", "pairs": "minimal pairs", "suites": "suites"}


def usage_findings(tables: Tables) -> Iterator[Finding]:
    """Gives each concept's findings: first on its probes, and then on each intervention."""
    all_effects = tables["interventions"]
    for concept, probes in tables["erasure"].groupby("concept", sort=False):
        texts = list(_describe_probes(probes))
        concept_effects = all_effects[all_effects["concept"] == concept]
        for intervention, effects in concept_effects.groupby("intervention"):
            usage = tables["usage"][tables["usage"]["intervention"] == intervention]
            texts += _describe_intervention(effects, usage)
        model = probes["model"].iloc[0]
        heading = f"{model} without {probes['erased'].iloc[0]} ({concept})"
        for text in texts:
            yield Finding(heading, text, (model,))


def behaviour_name(row: pd.Series) -> str:
    """Names what a row's intervention measured, as in "minimal pairs (agreement)"."""
    return f"{_BEHAVIOURS[row['behaviour']]} ({row['intervention']})"


def _layers(rows: pd.DataFrame) -> str:
    """Names the rows' layers, as in "layers 4, 8"."""
    return describe_layers(rows["layer"])


def _tested_layers(rows: pd.DataFrame) -> str:
    """Names the rows' layers as all that were tested, as in "the layers tested (4, 8)"."""
    noun, _, numbers = _layers(rows).partition(" ")
    return f"the {noun} tested ({numbers})"


def _layers_among(rows: pd.DataFrame, tested: pd.DataFrame) -> str:
    """Names the rows' layers among those tested, as in "layer 8 (of layers 4, 8 tested)"."""
    if set(rows["layer"]) == set(tested["layer"]):
        return _tested_layers(tested)
    return f"{_layers(rows)} (of {_layers(tested)} tested)"


def _describe_probes(all_probes: pd.DataFrame) -> Iterator[str]:
    """Says what probes read before and after erasure, from one concept's rows of erasure.csv."""
    is_erased_task = all_probes["task"] == all_probes["erased"]
    probes = all_probes[is_erased_task]
    before = probes[probes["condition"] == BEFORE]
    yield _describe_decodability(before)
    yield _describe_fresh_probe(probes[probes["condition"] == FRESH])
    mlp = probes[probes["probe"] != before["probe"].iloc[0]]
    if len(mlp):
        yield _describe_mlp_probe(mlp)
    if not is_erased_task.all():
        yield _describe_other_tasks(all_probes[~is_erased_task])


def _describe_decodability(before: pd.DataFrame) -> str:
    task = before["task"].iloc[0]
    readable = before[before["readable"]]
    if readable.empty:
        return f"{task} is not shown to be decodable at {_tested_layers(before)}."
    return f"{task} is decodable at {_layers_among(readable, before)}."


def _describe_fresh_probe(fresh: pd.DataFrame) -> str:
    """Says how much of the label erasure has left for a linear probe."""
    if fresh.empty:
        return (
            "Too few rows or documents were held out to train a fresh probe on them, so it is not "
            "known how much of the label erasure left."
        )
    probe = (
        f"A fresh linear probe, cross-validated on the {fresh['examples'].iloc[0]:,} erased rows "
        "that the eraser never saw,"
    )
    readable = fresh[fresh["readable"]]
    if readable.empty:
        return f"{probe} is not shown to read it at {_tested_layers(fresh)}: {_best_score(fresh)}"
    return (
        f"Erasure is incomplete at {_layers(readable)}. {probe} still reads it there: "
        f"{_best_score(readable)}"
    )


def _describe_mlp_probe(mlp: pd.DataFrame) -> str:
    """Says whether the label is left in a form that is not linear."""
    readable = mlp[mlp["readable"]]
    if readable.empty:
        return f"After erasure the MLP probe is not shown to read it at {_tested_layers(mlp)}."
    return (
        f"After erasure the MLP probe still reads it at {_layers(readable)}: "
        f"{_best_score(readable)}"
    )


def _best_score(probe: pd.DataFrame) -> str:
    """Ends a sentence with a probe's highest score over its layers, beside chance."""
    metric = metric_name(probe["metric"].iloc[0])
    scored = probe.dropna(subset="value")
    if scored.empty:
        return f"its test rows give no {metric}."
    best = scored.loc[scored["value"].idxmax()]
    score = Estimate.from_row(best)
    chance = Estimate.from_row(best, "chance")
    text = f"its {metric} reaches {score} at layer {best['layer']}, and chance is {chance}."
    return text if best["readable"] else text + above_chance_note(score, chance.value)


def _describe_other_tasks(probes: pd.DataFrame) -> str:
    """Says what erasure costs the probes of other tasks, beside the cost of a random label."""
    erased = probes[probes["condition"] == ERASED]
    harmed = erased[erased["significant"] & (erased["difference"] < 0)]
    if harmed.empty:
        tasks = join_with_and(probes["task"].unique())
        return f"Erasing it is not shown to harm the probes of {tasks} at {_tested_layers(erased)}."

    controls = probes[probes["condition"] == RANDOM]
    clauses = []
    for task, rows in harmed.groupby("task", sort=False):
        worst = rows.loc[rows["difference"].idxmin()]
        is_its_control = (controls["task"] == task) & (controls["layer"] == worst["layer"])
        cost = _bare_difference(worst, "difference")
        control_cost = _bare_difference(controls[is_its_control].iloc[0], "difference")
        clauses.append(
            f"{task} at {_layers(rows)} (most at layer {worst['layer']}: {cost} of "
            f"{metric_name(cost.metric)}, against {control_cost} for a random label)"
        )
    return f"Erasing it harms the probes of {'; '.join(clauses)}."


def _bare_difference(row: pd.Series, column: str) -> Estimate:
    """Reads a difference that a sentence gives without its interval."""
    return Estimate.from_row(row, column, is_difference=True).without_interval()


def _describe_intervention(effects: pd.DataFrame, usage: pd.DataFrame) -> Iterator[str]:
    """Writes one text on erasure, and one for each way of steering, the positive way first."""
    if len(usage):
        erasures = effects[effects["action"] == ERASE]
        yield " ".join(_describe_use(erasures, usage))
    steerings = effects[effects["action"] == STEER]
    for _, one_way in steerings.groupby(steerings["strength"] < 0):
        yield " ".join(describe_steering(one_way))


def _describe_use(erasures: pd.DataFrame, usage: pd.DataFrame) -> Iterator[str]:
    """Says where the concept is used, and where the probes and the behaviour disagree.

    Args:
        erasures: One intervention's rows of interventions.csv that erase.
        usage: Its rows of usage.csv.
    """
    task = usage["task"].iloc[0]
    behaviour = behaviour_name(usage.iloc[0])
    harm = _harm(erasures)
    is_used = erasures["layer"].isin(usage.loc[usage["used"], "layer"])
    if is_used.any():
        worst = erasures.loc[harm[is_used].idxmax()]
        yield f"For {behaviour}, {task} is used at {_layers_among(erasures[is_used], erasures)}."
        yield (
            f"Where it is used, erasing it harms most at layer {worst['layer']}: "
            f"{_describe_effect(worst)}."
        )
    else:
        worst = erasures.loc[harm.idxmax()]
        excess = Estimate.from_row(worst, "excess", is_difference=True)
        yield (
            f"For {behaviour}, {task} is not shown to be used at {_tested_layers(erasures)}. The "
            f"worst change from erasing it is at layer {worst['layer']}: {_describe_effect(worst)}."
            f"{stricter_test_note(excess, worst['significant'])}"
        )

    only_decodable = usage[usage["decodable"] & ~usage["used"]]
    if len(only_decodable):
        yield f"At {_layers(only_decodable)} it is decodable but not shown to be used."
    only_harmful = usage[usage["harms"] & ~usage["decodable"]]
    if len(only_harmful):
        yield (
            f"At {_layers(only_harmful)} erasure harms, but it is not shown to be decodable there, "
            "so the eraser may have hit something else by chance."
        )
    helpful = erasures[erasures["significant"] & (harm < 0)]
    if len(helpful):
        yield f"At {_layers(helpful)} erasing it makes the model do better."


def describe_steering(effects: pd.DataFrame) -> Iterator[str]:
    """Says where steering one way helps and where it harms. All strengths must have one sign."""
    aim = _steering_aim(effects.iloc[0])
    behaviour = behaviour_name(effects.iloc[0])
    significant = effects[effects["significant"]]
    if significant.empty:
        yield (
            f"Steering {aim} is not shown to change {behaviour} more than random directions do, "
            f"at {_tested_layers(effects)}."
        )
    for is_worse, rows in significant.groupby(_harm(significant) > 0):
        outcome = "worse" if is_worse else "better"
        largest = rows.loc[rows["change"].abs().idxmax()]
        yield (
            f"Steering {aim} makes the model do {outcome} on {behaviour}, beyond what random "
            f"directions do, at {_layers_among(rows, effects)}. The change is greatest at layer "
            f"{largest['layer']} and strength {abs(largest['strength']):g}: "
            f"{_describe_effect(largest)}."
        )


def _steering_aim(effect: pd.Series) -> str:
    """Names the way of steering, as in "away from plural" or "toward higher rating"."""
    is_forward = effect["strength"] > 0
    if pd.isna(effect["toward"]):
        end = "higher" if is_forward else "lower"
        return f"toward {end} {effect['task']}"
    way = "toward" if is_forward else "away from"
    return f"{way} {effect['toward']}"


def _describe_effect(effect: pd.Series) -> str:
    """Gives one change in behaviour, beside the mean change under its controls."""
    change = Estimate.from_row(effect, "change", is_difference=True)
    unit = metric_name(LOSS) if change.metric == LOSS else f"of {change.metric}"
    controls = "random labels" if effect["action"] == ERASE else "random directions"
    return f"{change} {unit}, against {_bare_difference(effect, 'random')} for {controls}"


def _harm(effects: pd.DataFrame) -> pd.Series:
    """Gives each change with the sign that makes worse behaviour positive."""
    return effects["change"].where(effects["metric"] == LOSS, -effects["change"])
