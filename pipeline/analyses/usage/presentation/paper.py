"""What `figure: usage` and `table: usage` give in an entry of `report.paper`."""

import pandas as pd

from pipeline.analyses.usage.presentation.findings import behaviour_name
from pipeline.analyses.usage.presentation.sections import beside_controls
from pipeline.analyses.usage.stored import BEFORE, ERASE, FRESH
from pipeline.report.paper.line_figure import BANDS_NOTE, CaptionedFigure, line_figure
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    INTERVALS_NOTE,
    TableContent,
    add_metric_names,
    metrics_with_units,
    plain_cells,
    score_cells,
)
from pipeline.report.wording import CHANCE, capitalise_first

_FIGURE_CAPTION = (
    "What the linear probe reads from each layer, and how the model's behaviour changes when the "
    "concept is erased from that layer alone. After erasure, the probe is trained and tested on "
    "rows that the eraser never saw. The random directions are those that erase random labels."
)
_FIGURE_NOTE = f"{BANDS_NOTE} Rings mark where it is shown to be decodable, or used."
_TABLE_NOTE = (
    f"{INTERVALS_NOTE} † marks where it is decodable, and * where it is used, after correction."
)


def usage_figure(selection: Selection) -> CaptionedFigure:
    """Draws a panel for each concept's probe, followed by one for each of its interventions."""
    panels = []
    chance_levels = []
    for _, concept_effects in _selected_erasures(selection).groupby("concept", sort=False):
        probe_lines = _probe_lines(selection, concept_effects)
        panels.append(probe_lines)
        first = probe_lines.iloc[0]
        chance_levels.append({"panel": first["panel"], "line": CHANCE, "value": first["chance"]})
        for _, effects in concept_effects.groupby("intervention", sort=False):
            panels.append(_effect_lines(selection, effects))
    rows = pd.concat(panels, ignore_index=True).astype({"chosen": bool})
    svg = line_figure(selection, rows, pd.DataFrame(chance_levels), "shown")
    return svg, _FIGURE_CAPTION, _FIGURE_NOTE


def _probe_lines(selection: Selection, effects: pd.DataFrame) -> pd.DataFrame:
    """Gives one concept's linear probe before and after erasure, at the layers of `effects`."""
    series_by_condition = {BEFORE: selection.label("as it is"), FRESH: selection.label("erased")}
    probes = selection.tables["erasure"].merge(
        effects[["concept", "task", "layer"]].drop_duplicates()
    )
    is_linear = probes["probe"] == probes["probe"].iloc[0]
    probes = probes[is_linear & probes["condition"].isin(series_by_condition)]
    first = effects.iloc[0]
    title = (
        f"The probe of {selection.label(first['task'])} in {selection.label(first['model'])} "
        f"({selection.label(first['concept'])})"
    )
    return probes.assign(
        panel=title,
        series=probes["condition"].map(series_by_condition),
        changed="",
        chosen=probes["readable"] & (probes["condition"] == BEFORE),
    )


def _effect_lines(selection: Selection, effects: pd.DataFrame) -> pd.DataFrame:
    """Gives one intervention's change in behaviour, and that of its controls."""
    erased_series = selection.label("erased")
    lines = beside_controls(effects, erased_series, selection.label("random directions"))
    return lines.assign(
        panel=selection.label(capitalise_first(behaviour_name(effects.iloc[0]))),
        changed="change in",
        chosen=lines["used"] & (lines["series"] == erased_series),
    )


def usage_paper_table(selection: Selection) -> TableContent:
    """Lays out a row for each layer, with the probe's score and the effect of erasure."""
    rows = _selected_erasures(selection)
    probes = rows[["intervention", "layer"]].merge(selection.tables["usage"], how="left")
    probes = probes.assign(metric=probes["probe_metric"])
    groups = (
        selection.name_rows(rows, "task")
        + ": "
        + selection.name_rows(rows, "model", "intervention")
    )
    rows = rows.assign(row=rows["layer"].astype(str), group=add_metric_names(groups, rows))

    probe_cells = []
    for score, is_decodable in zip(plain_cells(probes, "value"), rows["decodable"], strict=True):
        probe_cells.append(f"{score}†" if is_decodable else score)
    marks = ["*" if is_used else "" for is_used in rows["used"]]
    columns = {
        "Probe": probe_cells,
        "Erased": score_cells(rows, ("change", "change_low", "change_high"), marks, signed=True),
        "Random": plain_cells(rows, "random", signed=True),
    }
    caption = (
        f"The linear probe's {metrics_with_units(probes)} at each layer, and the change in the "
        f"model's {metrics_with_units(rows, 'points')} when the concept is erased there. Random is "
        "the mean change from erasing random labels instead."
    )
    return TableContent(rows, "Layer", columns, caption, _TABLE_NOTE)


def _selected_erasures(selection: Selection) -> pd.DataFrame:
    """Gives the effects of erasure that the entry asks for, with `decodable` and `used`."""
    selection.refuse_metric()
    keys = ["intervention", "layer"]
    effects = selection.tables["interventions"]
    verdicts = selection.tables["usage"][[*keys, "decodable", "used"]]
    erasures = effects[effects["action"] == ERASE].merge(verdicts, on=keys)
    needs = "an entry under `interventions` that erases"
    return selection.select_rows(erasures, needs, {"runs": "intervention"})
