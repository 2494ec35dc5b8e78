"""Draws the figures `patching` and `interchange` of `report.paper`."""

import pandas as pd

from pipeline.analyses.patching.presentation.wording import (
    INTERCHANGE_SCORE,
    METHODS,
    gets_dot,
    map_rows,
    map_title,
    marks_note,
    place_name,
)
from pipeline.analyses.patching.stored import PATCHING_RESULTS, PROBE_ACCURACY, SHARE_OF_GAP, WHOLE
from pipeline.models.site_kinds import HEADS
from pipeline.report.component_map import paper_maps
from pipeline.report.heatmaps import diverging_ramp
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import BANDS_NOTE, CaptionedFigure, line_figure
from pipeline.report.paper.selection import Selection
from pipeline.report.wording import metric_name


def patching_figure(selection: Selection) -> CaptionedFigure:
    """Draws a map for each entry, site and direction, all on one scale."""
    selection.refuse_metric()
    cells = selection.tables["patching"].dropna(subset="value")
    needs = "an entry under `patch` whose clean and corrupt prompts differ"
    # Other figures show only the first site by default, but the maps of all sites belong together.
    columns = {} if selection.settings.sites else {"sites": ""}
    cells = selection.select_rows(cells, needs, columns).astype({"layer": int})
    cells["significant"] = gets_dot(cells)
    manifests = {
        run: results.manifest for run, results in selection.study[PATCHING_RESULTS].items()
    }
    parts = []
    for (run, site, direction), part in cells.groupby(["run", "site", "direction"], sort=False):
        title = selection.label(map_title(site, direction))
        if cells["run"].nunique() > 1:
            title += f" ({selection.label(run)})"
        rows = map_rows(part, manifests[run].has_regions)
        if site != HEADS:
            rows = [selection.label(row) for row in rows]
        row_column = pd.Series(rows, part.index, object)
        parts.append(part.assign(panel=title, row=row_column, row_title="head" * (site == HEADS)))
    colour = diverging_ramp("value", cells["value"], selection.label(metric_name(SHARE_OF_GAP)))
    svg = paper_maps(selection, pd.concat(parts), colour)
    caption = (
        f"Activation patching{describe_scope(selection, cells)}: the share of the gap between the "
        "clean and the corrupt prompts that one patch restores (denoising) or removes (noising)."
    )
    last_layers = cells["run"].map(lambda run: manifests[run].model.layers)
    return svg, caption, marks_note(cells, last_layers)


def interchange_figure(selection: Selection) -> CaptionedFigure:
    """Draws a panel for each entry and place, with a line for each method."""
    selection.refuse_metric()
    scores = selection.tables["interchange"].dropna(subset="layer")
    scores = scores[scores["method"] != PROBE_ACCURACY]
    rows = selection.select_rows(scores, "an entry under `patch` with `interchange`")
    rows = rows.astype({"layer": int}).assign(
        place=rows["at"].map(lambda at: f"At {place_name(at)}")
    )
    rows = rows.sort_values(
        "method", key=lambda names: names.map(list(METHODS).index), kind="stable"
    )
    # Without their articles, the names fit a legend of two columns.
    names = {method: selection.label(name.removeprefix("the ")) for method, name in METHODS.items()}
    rows = rows.assign(
        panel=selection.name_rows(rows, "place", "run"),
        series=rows["method"].map(names),
        changed="",
    )
    caption = (
        f"Interchange along one direction of the residual stream{describe_scope(selection, rows)}: "
        f"{INTERCHANGE_SCORE}, on held-out pairs. The control of DAS (distributed alignment "
        "search) learned two unrelated words as the answers."
    )
    # A good direction does just what the whole state does, and its line would hide a thin one.
    return line_figure(selection, rows, wide=names[WHOLE]), caption, BANDS_NOTE
