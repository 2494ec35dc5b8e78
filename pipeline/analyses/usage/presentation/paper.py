"""The usage figures and tables for `report.paper`."""

import pandas as pd

from pipeline.analyses.usage.presentation.findings import behaviour_name
from pipeline.analyses.usage.presentation.sections import beside_controls
from pipeline.analyses.usage.stored import BEFORE, FRESH
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.curves import BANDS_NOTE, NO_LEVELS, Drawn, line_figure
from pipeline.report.paper.tables import (
    INTERVALS_NOTE,
    Content,
    metrics_with_units,
    plain_cells,
    score_cells,
    with_metric,
)
from pipeline.report.wording import (
    CHANCE,
    capital,
)


def usage_figure(choice: Choice) -> Drawn:
    effects, erasure, parts, levels = erasure_rows(choice), choice.tables["erasure"], [], []
    names = {BEFORE: choice.label("as it is"), FRESH: choice.label("erased")}
    for _, concept in effects.groupby("concept", sort=False):
        first = concept.iloc[0]
        whose = f"{choice.label(first['task'])} in {choice.label(first['model'])}"
        read = erasure.merge(concept[["concept", "task", "layer"]].drop_duplicates())
        read = read[(read["probe"] == read["probe"].iloc[0]) & read["condition"].isin(names)]
        title = f"The probe of {whose} ({choice.label(first['concept'])})"
        shown = read["readable"] & (read["condition"] == BEFORE)
        series = read["condition"].map(names)
        parts.append(read.assign(panel=title, series=series, changed="", chosen=shown))
        levels.append((title, CHANCE, read["chance"].iloc[0]))
        for _, own in concept.groupby("intervention", sort=False):
            rows = beside_controls(own, names[FRESH], choice.label("random directions"))
            title = choice.label(capital(behaviour_name(own.iloc[0])))
            shown = rows["used"] & (rows["series"] == names[FRESH])
            parts.append(rows.assign(panel=title, changed="change in", chosen=shown))
    caption = (
        "What the linear probe reads from each layer, and how the model's behaviour changes when "
        "the concept is erased from that layer alone. After erasure, the probe is trained and "
        "tested on rows that the eraser never saw. The random directions are those that erase "
        "random labels."
    )
    rows = pd.concat(parts, ignore_index=True).astype({"chosen": bool})
    svg = line_figure(choice, rows, pd.DataFrame(levels, columns=NO_LEVELS.columns), "shown")
    return svg, caption, f"{BANDS_NOTE} Rings mark where it is shown to be decodable, or used."


def usage_paper_table(choice: Choice) -> Content:
    rows = erasure_rows(choice)
    read = rows[["intervention", "layer"]].merge(choice.tables["usage"], "left")
    read = read.assign(metric=read["probe_metric"])
    runs = ["intervention"] if rows["intervention"].nunique() > 1 else []
    groups = choice.names(rows, "task") + ": " + choice.names(rows, "model", *runs)
    rows = rows.assign(row=rows["layer"].astype(str), group=with_metric(groups, rows))
    decodable = zip(plain_cells(read, "value"), rows["decodable"], strict=True)
    marks = ["*" * used for used in rows["used"]]
    columns = {
        "Probe": [score + "†" * shown for score, shown in decodable],
        "Erased": score_cells(rows, ("change", "change_low", "change_high"), marks, signed=True),
        "Random": plain_cells(rows, "random", signed=True),
    }
    caption = (
        f"The linear probe's {metrics_with_units(read)} at each layer, and the change in the model's "
        f"{metrics_with_units(rows, 'points')} when the concept is erased there. Random is the mean change from "
        "erasing random labels instead."
    )
    note = (
        f"{INTERVALS_NOTE} † marks where it is decodable, and * where it is used, after correction."
    )
    return Content(rows, "Layer", columns, caption, note)


ERASED = "an entry under `interventions` that erases"


def erasure_rows(choice: Choice) -> pd.DataFrame:
    """Each erasure's effect, with the verdicts on it."""
    choice.no_metric()
    effects, usage = choice.tables["interventions"], choice.tables["usage"]
    keys = ["intervention", "layer"]
    effects = effects[effects["action"] == "erase"].merge(
        usage[[*keys, "decodable", "used"]], on=keys
    )
    return choice.rows(effects, ERASED, {"runs": "intervention"})
