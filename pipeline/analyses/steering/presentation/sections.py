"""The section on steering: the measures against strength, and answers side by side."""

from collections import defaultdict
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
    STEERING_RESULTS,
    SteeringManifest,
)
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.estimate import Estimate
from pipeline.report.lines import line_panel
from pipeline.report.strength_panels import share_y_scale, strength_axis, with_labelled_ends
from pipeline.report.table import Table
from pipeline.report.wording import is_share
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_INTRODUCTION = (
    "The dev prompts chose the layer and the strength, and all else here is measured on other "
    "prompts. Only the chosen strength is tested. The others show what more or less of it does."
)
MEASURE_TITLES = {
    BEHAVIOUR: "Behaviour",
    KL: "KL divergence on neutral text",
    PERPLEXITY: "Perplexity of neutral text",
    REPETITION: "Repetition in the answers",
}
_ACTION_TITLES = {NONE: "Plain", ADD: "Steered", ABLATE: "Ablated", ASK: "Asked"}
_SERIES = ("the direction", "random directions", "asking in the prompt")


def steering_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives one section, with a figure and three tables for each entry."""
    section = Section("Steering", [_INTRODUCTION])
    panels_by_run = _panels_by_run(tables["steering"])
    for (run, model), effects in tables["steering"].groupby(["run", "model"], sort=False):
        if run in panels_by_run:
            manifest = study[STEERING_RESULTS][run].manifest
            section.blocks.append(_figure(run, manifest, effects, panels_by_run[run]))
        examples = tables["steering_examples"].query("run == @run")
        if len(examples):
            section.blocks.append(_examples_table(run, model, examples))
        section.blocks += [
            _effects_table(run, model, effects),
            _search_table(run, model, tables["steering_search"].query("run == @run")),
        ]
    if section.blocks:
        yield section


def strength_lines(effects: pd.DataFrame) -> pd.DataFrame:
    """Turns one entry's rows of one measure into lines by strength, each named in `series`.

    The direction and the random ones both start from the plain model, at strength 0. Asking has no
    strength, so its line is level.
    """
    direction, random, asking = _SERIES
    plain = effects[effects["action"] == NONE]
    added = effects[effects["action"] == ADD]
    controls = added.assign(
        value=added["controls"], ci_low=added["controls_low"], ci_high=added["controls_high"]
    )
    lines = [
        pd.concat([plain, added]).assign(series=direction),
        pd.concat([plain, controls]).assign(series=random),
    ]
    asked = effects[effects["action"] == ASK]
    for strength in sorted(lines[0]["strength"].unique()):
        lines.append(asked.assign(series=asking, strength=strength))
    return pd.concat(lines)


def _panels_by_run(steering: pd.DataFrame) -> dict[str, list[charts.Spec]]:
    """Draws a panel for each measure of each entry that adds its direction.

    All panels in one unit share their scale, so that a large effect looks larger than a small one.
    """
    panels_by_run: dict[str, list[charts.Spec]] = defaultdict(list)
    panels_by_unit: dict[str, list[charts.Spec]] = defaultdict(list)
    adding_runs = steering.loc[steering["action"] == ADD, "run"]
    steering = steering[steering["run"].isin(adding_runs)]
    for (run, measure), effects in steering.groupby(["run", "measure"], sort=False):
        lines = strength_lines(effects)
        metric = lines["metric"].iloc[0]
        series = list(lines["series"].unique())
        x = strength_axis(lines["strength"])
        panel = line_panel(MEASURE_TITLES[measure], lines, series, metric, x=x)
        if measure == PERPLEXITY:
            # A strong push can multiply it by thousands.
            scale = panel["layer"][0]["encoding"]["y"]["scale"]
            scale.clear()
            scale["type"] = "log"
        panels_by_run[run].append(panel)
        if is_share(metric):
            panels_by_unit["percent"].append(panel)
        elif measure != BEHAVIOUR:
            # A behaviour that is a number has its grader's own unit.
            panels_by_unit[measure].append(panel)
    for panels in panels_by_unit.values():
        share_y_scale(panels)
    return dict(panels_by_run)


def _figure(
    run: str, manifest: SteeringManifest, effects: pd.DataFrame, panels: list[charts.Spec]
) -> Figure:
    """Joins one entry's panels, and says at the ends of each which way it steers."""
    model = manifest.settings.model
    backward = f"toward {manifest.away}" if manifest.away else f"away from {manifest.toward}"
    panels = [with_labelled_ends(panel, backward, f"toward {manifest.toward}") for panel in panels]
    chosen = effects[effects["chosen"] & (effects["action"] == ADD)].iloc[0]
    caption = (
        f"Steering {model} ({run}) on held-out prompts, with 95% intervals. Panels in the same "
        f"unit share a scale. The dev prompts chose: {describe_change(chosen).lower()}."
    )
    if (effects["action"] == ASK).any():
        caption += " Asking has no strength, and is drawn level."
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
            rows.append({"Measure": MEASURE_TITLES[measure]} | _trial_cells(effect) | cells)
    caption = f"Steering {model} ({run}) on held-out prompts, with paired 95% intervals."
    return Table(f"{run}_steering", caption, pd.DataFrame(rows), models=(model,), folded=True)


def _search_table(run: str, model: str, search: pd.DataFrame) -> Table:
    """Lists every trial on the dev prompts."""
    rows = []
    for _, trial in search.iterrows():
        cells = _trial_cells(trial)
        for measure, title in MEASURE_TITLES.items():
            metric = trial["metric"] if measure == BEHAVIOUR else measure
            cells[title] = Estimate(trial[measure], metric)
        rows.append(cells | {"Within the limits": "yes" if trial["within_limits"] else "no"})
    caption = (
        f"The choice for {model} ({run}), on {search['items'].iloc[0]:,} answers to dev prompts."
    )
    return Table(
        f"{run}_steering_search", caption, pd.DataFrame(rows), models=(model,), folded=True
    )
