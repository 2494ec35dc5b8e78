"""Draws the figure `steering` of `report.paper`."""

import pandas as pd

from pipeline.analyses.steering.presentation.findings import describe_change
from pipeline.analyses.steering.presentation.sections import MEASURE_TITLES, strength_lines
from pipeline.analyses.steering.stored import ADD, ASK, BEHAVIOUR, KL, STEERING_RESULTS
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import BANDS_NOTE, CaptionedFigure, line_figure
from pipeline.report.paper.selection import Selection
from pipeline.report.strength_panels import strength_axis

_NOTE = f"{BANDS_NOTE} A ring marks the strength that other prompts chose."


def steering_figure(selection: Selection) -> CaptionedFigure:
    """Draws each entry's behaviour against the strength, and beside it the damage to the model.

    The damage is the KL divergence, unless `metric` names another measure.
    """
    effects = selection.tables["steering"]
    effects = effects[effects["run"].isin(effects.loc[effects["action"] == ADD, "run"])]
    effects = selection.select_rows(effects, "an entry under `steer` with `strengths`")
    damage = effects[effects["measure"] != BEHAVIOUR]
    if selection.settings.metric:
        damage = selection.select_metric(damage, "measure")
    else:
        damage = damage[damage["measure"] == KL]
    effects = effects[(effects["measure"] == BEHAVIOUR) | effects.index.isin(damage.index)]
    effects = effects.assign(title=effects["measure"].map(MEASURE_TITLES))
    effects = effects.assign(panel=selection.name_rows(effects, "title", "run"))

    parts = []
    for _, panel_effects in effects.groupby("panel", sort=False):
        lines = strength_lines(panel_effects)
        is_direction = lines["series"] == lines["series"].iloc[0]
        parts.append(lines.assign(chosen=lines["chosen"] & is_direction))
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.assign(
        layer=rows["strength"], series=rows["series"].map(selection.label), changed=""
    )
    svg = line_figure(selection, rows, ring="chosen strength", x_axis=strength_axis)
    return svg, _caption(selection, effects), _NOTE


def _caption(selection: Selection, effects: pd.DataFrame) -> str:
    """Says where each entry's direction was added, and toward which class it steers."""
    sentences = [f"Steering on held-out prompts{describe_scope(selection, effects)}."]
    chosen = effects[effects["chosen"] & (effects["action"] == ADD)].drop_duplicates("run")
    for _, trial in chosen.iterrows():
        toward = selection.label(selection.study[STEERING_RESULTS][trial["run"]].manifest.toward)
        whose = f"In {selection.label(trial['run'])}, a" if len(chosen) > 1 else "A"
        sentences.append(
            f"{whose} positive strength steers toward {toward}, and the choice was "
            f"{describe_change(trial).lower()}."
        )
    if (effects["action"] == ASK).any():
        sentences.append("Asking has no strength, and is drawn level.")
    return " ".join(sentences)
