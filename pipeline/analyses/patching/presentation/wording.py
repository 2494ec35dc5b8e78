"""The names of maps, cells and methods, as findings, figures and tables share them."""

from typing import Any

import pandas as pd

from pipeline.analyses.patching.settings import DENOISING, LAST, NOISING
from pipeline.analyses.patching.stored import (
    DAS,
    DAS_CONTROL,
    LAST_TOKEN,
    MEANS,
    PROBE,
    PROBE_ACCURACY,
    RANDOM,
    WHOLE,
)
from pipeline.models.site_kinds import HEADS
from pipeline.report.wording import capitalise_first, site_name

METHODS = {
    WHOLE: "the whole state",
    PROBE: "the probe's direction",
    MEANS: "the difference of means",
    DAS: "DAS",
    DAS_CONTROL: "the control of DAS",
    RANDOM: "random directions",
    PROBE_ACCURACY: "the probe's accuracy",
}
VERBS = {DENOISING: "restore", NOISING: "remove"}
"""What a patch does to the gap between clean and corrupt."""


def map_title(site: str, direction: str) -> str:
    """Names a map, as in "Attention heads, denoising"."""
    return f"{capitalise_first(site_name(site))}, {direction}"


def position_name(cell: Any, has_regions: bool) -> str:
    """Names a region, or a position with its token. A private study has no token."""
    if has_regions:
        return str(cell.region)
    token = f" {cell.region.strip()!r}" if cell.region else ""
    return f"position {cell.position}{token}"


def at_position(cell: Any, has_regions: bool) -> str:
    """Says where a cell is, as in "at subject", "after subject" or "at the last token"."""
    name = position_name(cell, has_regions)
    if name.startswith(("before ", "after ")):
        return name
    return f"at the {name}" if name == LAST_TOKEN else f"at {name}"


def cell_name(cell: Any, has_regions: bool) -> str:
    """Names a row of patching.csv, as in "layer 9 head 6" or "layer 3 at subject"."""
    if cell.site == HEADS:
        return f"layer {cell.layer} head {cell.head}"
    return f"layer {cell.layer} {at_position(cell, has_regions)}"


def place_name(at: str) -> str:
    """Names an item of `interchange.at`."""
    if at == LAST:
        return "the last token"
    return f"position {at}" if at.isdecimal() else f"the end of {at!r}"


def map_rows(cells: pd.DataFrame, has_regions: bool) -> list[Any]:
    """Gives each cell the row that a map draws it in."""
    rows = []
    for cell in cells.itertuples():
        rows.append(int(cell.head) if cell.site == HEADS else position_name(cell, has_regions))
    return rows
