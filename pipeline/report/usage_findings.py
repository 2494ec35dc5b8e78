"""In words: where a concept is decodable, where the model uses it, and where the two part."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.errors import layers_named
from pipeline.interventions.stored import BEFORE, ERASE, ERASED, RANDOM, STEER
from pipeline.report.blocks import Finding
from pipeline.report.wording import amount, change, level, metric_name
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import LOSS, Tables

_BEHAVIOURS = {"words": "word prediction", "pairs": "minimal pairs", "suites": "suites"}


def behaviour_name(row: Any) -> str:
    return f"{_BEHAVIOURS[row.behaviour]} ({row.intervention})"


def usage_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    effects = tables["interventions"]
    for name, readings in tables["erasure"].groupby("concept", sort=False):
        model, task = readings.iloc[0][["model", "erased"]]
        sentences = list(_erasure(readings))
        for intervention, own in effects[effects["concept"] == name].groupby("intervention"):
            usage = tables["usage"][tables["usage"]["intervention"] == intervention]
            if len(usage):
                sentences.append(" ".join(_use(usage, own[own["action"] == ERASE])))
            if len(steered := own[own["action"] == STEER]):
                sentences.append(
                    _steering(steered, study.interventions[intervention].manifest.toward)
                )
        heading = f"{model} without {task} ({name})"
        yield from (Finding(heading, sentence, (model,)) for sentence in sentences)


def _at(rows: pd.DataFrame) -> str:
    return layers_named(rows["layer"]) if len(rows) else "no layer"


def _erasure(readings: pd.DataFrame) -> Iterator[str]:
    own = readings[readings["task"] == readings["erased"]]
    first, is_plain = own.iloc[0], own["probe"] == own["probe"].iloc[0]
    before, after = (own[is_plain & (own["condition"] == state)] for state in (BEFORE, ERASED))
    left = after[after["above_chance"]]
    remains = (
        f"is still above chance at {_at(left)}" if len(left) else "is above chance at no layer"
    )
    yield (
        f"{first['task']} is decodable at {_at(before[before['readable']])}. After erasure the "
        f"linear probe {remains}: its {metric_name(first['metric'])} is at most "
        f"{level(after['value'].max(), first['metric'])}, and chance is "
        f"{level(first['chance'], first['metric'])}."
    )
    if len(mlp := own[~is_plain]):
        if len(read := mlp[mlp["readable"]]):
            best = level(read["value"].max(), first["metric"])
            yield f"The MLP probe still reads it at {_at(read)}, with up to {best}."
        else:
            yield "The MLP probe is not shown to read it either."
    if len(others := readings[readings["task"] != readings["erased"]]):
        erased = others[others["condition"] == ERASED]
        harmed = erased[erased["significant"] & (erased["difference"] < 0)]
        random = others[others["condition"] == RANDOM].set_index(["task", "layer"])["difference"]
        costs = []
        for task, rows in harmed.groupby("task", sort=False):
            worst = rows.loc[rows["difference"].idxmin()]
            control = amount(min(0, random[task, worst["layer"]]), worst["metric"])
            cost = amount(worst["difference"], worst["metric"])
            costs.append(f"{task} at {_at(rows)} (up to {cost}; random directions cost {control})")
        if costs:
            yield f"Erasing it also harms the probes of {'; '.join(costs)}."
        else:
            yield "Erasing it is not shown to harm the probes of the other tasks."


def _effect(row: pd.Series) -> str:
    metric = row["metric"]
    own = change(row["change"], metric, row["change_low"], row["change_high"])
    unit = metric_name(metric) if metric == LOSS else f"of {metric}"
    return f"{own} {unit}, against {change(row['random'], metric)} for random directions"


def _use(usage: pd.DataFrame, effects: pd.DataFrame) -> Iterator[str]:
    task, behaviour = usage["task"].iloc[0], behaviour_name(usage.iloc[0])
    is_used = effects["layer"].isin(usage.loc[usage["used"], "layer"])
    if is_used.any():
        largest = effects.loc[effects.loc[is_used, "change"].abs().idxmax()]
        yield (
            f"For {behaviour}, {task} is used at {_at(effects[is_used])}. Erasing it harms most "
            f"at layer {largest['layer']}: {_effect(largest)}."
        )
    else:
        harm = effects["change"] if effects["metric"].iloc[0] == LOSS else -effects["change"]
        largest = effects.loc[harm.idxmax()]
        yield (
            f"For {behaviour}, {task} is not shown to be used at any layer. The worst change "
            f"from erasing it is at layer {largest['layer']}: {_effect(largest)}."
        )
    if len(idle := usage[usage["decodable"] & ~usage["used"]]):
        yield f"At {_at(idle)} it is decodable but not shown to be used."
    if len(blind := usage[usage["harms"] & ~usage["decodable"]]):
        yield (
            f"At {_at(blind)} erasure harms, but it is not decodable there, so the eraser may "
            "have hit something else by chance."
        )
    is_harmed = effects["layer"].isin(usage.loc[usage["harms"], "layer"])
    if len(helped := effects[effects["significant"] & ~is_harmed]):
        yield f"At {_at(helped)} the model does better without it."


def _steering(effects: pd.DataFrame, toward: str | None) -> str:
    first = effects.iloc[0]
    aim = f"toward {toward}" if toward else f"along {first['task']}"
    steering, behaviour = f"Steering {aim}", behaviour_name(first)
    if not len(sure := effects[effects["significant"]]):
        return (
            f"{steering} at {_at(effects)} is not shown to change {behaviour} more than random "
            "directions do."
        )
    largest = sure.loc[sure["excess"].abs().idxmax()]
    return (
        f"{steering} changes {behaviour} more than random directions do at {_at(sure)}; most at "
        f"layer {largest['layer']} and strength {largest['strength']:g}: {_effect(largest)}."
    )
