"""The section on steering: the measures against strength, and answers side by side."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.generation.presentation.wording import shown_answer, shown_prompt
from pipeline.analyses.steering.presentation.findings import describe_change
from pipeline.analyses.steering.stored import (
    ABLATE,
    ADD,
    ASK,
    BEHAVIOUR,
    KL,
    MEASURES,
    NONE,
    PERPLEXITY,
    REPETITION,
)
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.estimate import Estimate
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.store.scores import Tables

_INTRODUCTION = (
    "The dev prompts chose the layer and the strength, and all else here is measured on other "
    "prompts. Only the chosen strength is tested. The others show what more or less of it does."
)
_MEASURE_TITLES = {
    BEHAVIOUR: "Behaviour",
    KL: "KL divergence on neutral text",
    PERPLEXITY: "Perplexity of neutral text",
    REPETITION: "Repetition in the answers",
}
_ACTION_TITLES = {NONE: "Plain", ADD: "Steered", ABLATE: "Ablated", ASK: "Asked"}
_SERIES = ("the direction", "random directions", "asking in the prompt")


def steering_sections(tables: Tables) -> Iterator[Section]:
    """Gives one section, with a figure and three tables for each entry."""
    section = Section("Steering", [_INTRODUCTION])
    for (run, model), effects in tables["steering"].groupby(["run", "model"], sort=False):
        if (effects["action"] == ADD).any():
            section.blocks.append(_figure(run, model, effects))
        examples = tables["steering_examples"].query("run == @run")
        if len(examples):
            section.blocks.append(_examples_table(run, model, examples))
        section.blocks += [
            _effects_table(run, model, effects),
            _search_table(run, model, tables["steering_search"].query("run == @run")),
        ]
    if section.blocks:
        yield section


def _figure(run: str, model: str, effects: pd.DataFrame) -> Figure:
    """Draws a panel for each measure. Both curves start from the plain model, at strength 0."""
    effects = effects[effects["action"] != ABLATE]
    strengths = sorted(effects["strength"].unique())
    axis = {"values": strengths, "format": "~g", "labelOverlap": True}
    x = charts.quantitative("strength", "strength", axis=axis, scale={"padding": 8, "nice": False})
    direction, random, asking = _SERIES
    series = _SERIES if (effects["action"] == ASK).any() else _SERIES[:2]
    panels = []
    for measure, rows in effects.groupby("measure", sort=False):
        plain = rows[rows["action"] == NONE]
        added = rows[rows["action"] == ADD]
        controls = added.assign(
            value=added["controls"], ci_low=added["controls_low"], ci_high=added["controls_high"]
        )
        lines = [pd.concat([plain, added]).assign(series=direction)]
        lines.append(pd.concat([plain, controls]).assign(series=random))
        asked = rows[rows["action"] == ASK]
        lines += [asked.assign(series=asking, strength=strength) for strength in strengths]
        metric = rows["metric"].iloc[0]
        panel = line_panel(_MEASURE_TITLES[measure], pd.concat(lines), series, metric, x=x)
        if measure == PERPLEXITY:
            # A strong push can multiply it by thousands.
            panel["layer"][0]["encoding"]["y"]["scale"]["type"] = "log"
        panels.append(panel)
    chosen = effects[effects["chosen"]].iloc[0]
    caption = (
        f"Steering {model} ({run}) on held-out prompts, with 95% intervals. Asking has no "
        f"strength, and is drawn level. The dev prompts chose: {describe_change(chosen).lower()}."
    )
    return Figure(f"{run}_steering", caption, charts.panels(panels), (model,))


def _examples_table(run: str, model: str, examples: pd.DataFrame) -> Table:
    """Sets the answers to the same prompts side by side."""
    rows = []
    for _, answers in examples.groupby("example", sort=False):
        row = {"Prompt": shown_prompt(answers["prompt"].iloc[0])}
        for answer in answers.itertuples():
            title = "Random direction" if answer.is_random else _ACTION_TITLES[answer.action]
            row[title] = shown_answer(answer.answer, answer.cut_off)
        rows.append(row)
    caption = f"The answers of {model} ({run}) to {len(rows)} held-out prompts, drawn at random."
    return Table(f"{run}_steered_answers", caption, pd.DataFrame(rows), models=(model,))


def _trial_cells(trial: pd.Series) -> dict[str, object]:
    """Writes what a trial did, and whether it was chosen."""
    return {
        "Model": _ACTION_TITLES[trial["action"]],
        "Layer": trial["layers"],
        "Strength": f"{trial['strength']:g}" if trial["action"] == ADD else "",
        "Chosen": "yes" if trial["chosen"] else "",
    }


def _effects_table(run: str, model: str, effects: pd.DataFrame) -> Table:
    """Lists each measure of each trial on the held-out prompts, with its paired differences."""
    rows = []
    for measure in MEASURES:
        for _, effect in effects[effects["measure"] == measure].iterrows():
            cells = {
                "Value": Estimate.from_row(effect),
                "Change": Estimate.from_row(effect, "change", is_difference=True),
                "Random directions": Estimate.from_row(effect, "controls").without_interval(),
                "Beyond them": Estimate.from_row(effect, "excess", is_difference=True),
                "Beyond asking": Estimate.from_row(effect, "over_asking", is_difference=True),
            }
            rows.append({"Measure": _MEASURE_TITLES[measure]} | _trial_cells(effect) | cells)
    caption = f"Steering {model} ({run}) on held-out prompts, with paired 95% intervals."
    return Table(f"{run}_steering", caption, pd.DataFrame(rows), models=(model,), folded=True)


def _search_table(run: str, model: str, search: pd.DataFrame) -> Table:
    """Lists every trial on the dev prompts."""
    rows = []
    for _, trial in search.iterrows():
        cells = _trial_cells(trial)
        for measure, title in _MEASURE_TITLES.items():
            metric = trial["metric"] if measure == BEHAVIOUR else measure
            cells[title] = Estimate(trial[measure], metric)
        rows.append(cells | {"Within the limits": "yes" if trial["within_limits"] else "no"})
    caption = (
        f"The choice for {model} ({run}), on {search['items'].iloc[0]:,} answers to dev prompts."
    )
    return Table(
        f"{run}_steering_search", caption, pd.DataFrame(rows), models=(model,), folded=True
    )
