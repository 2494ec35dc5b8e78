"""In words: where a concept is decodable, where the model uses it, and where the two part."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.usage.stored import BEFORE, ERASE, ERASED, FRESH, RANDOM, STEER
from pipeline.errors import layers_named
from pipeline.report.blocks import Finding
from pipeline.report.wording import change, level, listed, metric_name
from pipeline.store.scores import LOSS, Tables

_BEHAVIOURS = {"words": "word prediction", "pairs": "minimal pairs", "suites": "suites"}


def behaviour_name(row: Any) -> str:
    return f"{_BEHAVIOURS[row.behaviour]} ({row.intervention})"


def usage_findings(tables: Tables) -> Iterator[Finding]:
    effects = tables["interventions"]
    for name, readings in tables["erasure"].groupby("concept", sort=False):
        model, task = readings.iloc[0][["model", "erased"]]
        sentences = list(_erasure(readings))
        for intervention, own in effects[effects["concept"] == name].groupby("intervention"):
            usage = tables["usage"][tables["usage"]["intervention"] == intervention]
            if len(usage):
                sentences.append(" ".join(_use(usage, own[own["action"] == ERASE])))
            steered = own[own["action"] == STEER]
            for _, one_way in steered.groupby(steered["strength"] < 0):
                sentences.append(" ".join(_steering(one_way)))
        heading = f"{model} without {task} ({name})"
        yield from (Finding(heading, sentence, (model,)) for sentence in sentences)


def _at(rows: pd.DataFrame) -> str:
    return layers_named(rows["layer"])


def _tested(rows: pd.DataFrame) -> str:
    """Such as 'the layers tested (4, 8)'. A claim of absence holds for no others."""
    noun, _, numbers = _at(rows).partition(" ")
    return f"the {noun} tested ({numbers})"


def _among(some: pd.DataFrame, tested: pd.DataFrame) -> str:
    """Such as 'layer 8 (of layers 4, 8 tested)'."""
    if set(some["layer"]) == set(tested["layer"]):
        return _tested(tested)
    return f"{_at(some)} (of {_at(tested)} tested)"


def _best(readings: pd.DataFrame) -> str:
    """The highest score of a probe over layers, beside chance."""
    metric = readings["metric"].iloc[0]
    scored = readings.dropna(subset="value")
    if scored.empty:
        return f"its test rows give no {metric_name(metric)}"
    best = scored.loc[scored["value"].idxmax()]
    score = level(best["value"], metric, best["ci_low"], best["ci_high"])
    return (
        f"its {metric_name(metric)} reaches {score} at layer {best['layer']}, and chance is "
        f"{level(best['chance'], metric)}"
    )


def _erasure(readings: pd.DataFrame) -> Iterator[str]:
    is_erased_task = readings["task"] == readings["erased"]
    probes = readings[is_erased_task]
    before = probes[probes["condition"] == BEFORE]
    task = before["task"].iloc[0]
    if before["readable"].any():
        yield f"{task} is decodable at {_among(before[before['readable']], before)}."
    else:
        yield f"{task} is not shown to be decodable at {_tested(before)}."
    yield _what_is_left(probes[probes["condition"] == FRESH])
    mlp = probes[probes["probe"] != before["probe"].iloc[0]]
    if mlp["readable"].any():
        read = mlp[mlp["readable"]]
        yield f"After erasure the MLP probe still reads it at {_at(read)}: {_best(read)}."
    elif len(mlp):
        yield f"After erasure the MLP probe is not shown to read it at {_tested(mlp)}."
    if not is_erased_task.all():
        yield _harm_to_others(readings[~is_erased_task])


def _what_is_left(fresh: pd.DataFrame) -> str:
    if fresh.empty:
        return (
            "Too few rows or documents were held out to train a fresh probe on them, so it is not "
            "known how much of the label erasure left."
        )
    probe = (
        f"A fresh linear probe, cross-validated on the {fresh['examples'].iloc[0]:,} erased rows "
        "that the eraser never saw,"
    )
    read = fresh[fresh["readable"]]
    if read.empty:
        return f"{probe} is not shown to read it at {_tested(fresh)}: {_best(fresh)}."
    return f"Erasure is incomplete at {_at(read)}. {probe} still reads it there: {_best(read)}."


def _harm_to_others(others: pd.DataFrame) -> str:
    erased = others[others["condition"] == ERASED]
    harmed = erased[erased["significant"] & (erased["difference"] < 0)]
    if harmed.empty:
        tasks = listed(others["task"].unique())
        return f"Erasing it is not shown to harm the probes of {tasks} at {_tested(erased)}."
    random = others[others["condition"] == RANDOM].set_index(["task", "layer"])["difference"]
    costs = []
    for task, rows in harmed.groupby("task", sort=False):
        worst = rows.loc[rows["difference"].idxmin()]
        metric, layer = worst["metric"], worst["layer"]
        costs.append(
            f"{task} at {_at(rows)} (most at layer {layer}: {change(worst['difference'], metric)} "
            f"of {metric_name(metric)}, against {change(random[task, layer], metric)} for a "
            "random label)"
        )
    return f"Erasing it harms the probes of {'; '.join(costs)}."


def _effect(row: pd.Series) -> str:
    metric = row["metric"]
    own = change(row["change"], metric, row["change_low"], row["change_high"])
    unit = metric_name(metric) if metric == LOSS else f"of {metric}"
    controls = "random labels" if row["action"] == ERASE else "random directions"
    return f"{own} {unit}, against {change(row['random'], metric)} for {controls}"


def _harm(effects: pd.DataFrame) -> pd.Series:
    """The change, with the sign that makes worse behaviour positive."""
    return effects["change"].where(effects["metric"] == LOSS, -effects["change"])


def _use(usage: pd.DataFrame, effects: pd.DataFrame) -> Iterator[str]:
    task, behaviour = usage["task"].iloc[0], behaviour_name(usage.iloc[0])
    harm = _harm(effects)
    is_used = effects["layer"].isin(usage.loc[usage["used"], "layer"])
    if is_used.any():
        largest = effects.loc[harm[is_used].idxmax()]
        yield f"For {behaviour}, {task} is used at {_among(effects[is_used], effects)}."
        yield (
            f"Where it is used, erasing it harms most at layer {largest['layer']}: "
            f"{_effect(largest)}."
        )
    else:
        largest = effects.loc[harm.idxmax()]
        yield (
            f"For {behaviour}, {task} is not shown to be used at {_tested(effects)}. The worst "
            f"change from erasing it is at layer {largest['layer']}: {_effect(largest)}."
        )
    idle = usage[usage["decodable"] & ~usage["used"]]
    if len(idle):
        yield f"At {_at(idle)} it is decodable but not shown to be used."
    blind = usage[usage["harms"] & ~usage["decodable"]]
    if len(blind):
        yield (
            f"At {_at(blind)} erasure harms, but it is not shown to be decodable there, so the "
            "eraser may have hit something else by chance."
        )
    helped = effects[effects["significant"] & (harm < 0)]
    if len(helped):
        yield f"At {_at(helped)} erasing it makes the model do better."


def _steering(effects: pd.DataFrame) -> Iterator[str]:
    """`effects` are those of one way: all their strengths have one sign."""
    first = effects.iloc[0]
    is_forward = first["strength"] > 0
    if pd.isna(first["toward"]):
        aim = f"toward {'higher' if is_forward else 'lower'} {first['task']}"
    else:
        aim = f"{'toward' if is_forward else 'away from'} {first['toward']}"
    behaviour = behaviour_name(first)
    significant = effects[effects["significant"]]
    if significant.empty:
        yield (
            f"Steering {aim} is not shown to change {behaviour} more than random directions do, "
            f"at {_tested(effects)}."
        )
    for is_worse, alike in significant.groupby(_harm(significant) > 0):
        largest = alike.loc[alike["change"].abs().idxmax()]
        yield (
            f"Steering {aim} makes the model do {'worse' if is_worse else 'better'} on "
            f"{behaviour}, beyond what random directions do, at {_among(alike, effects)}. The "
            f"change is greatest at layer {largest['layer']} and strength "
            f"{abs(largest['strength']):g}: {_effect(largest)}."
        )
