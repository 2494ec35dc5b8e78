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
LEAST_MARKED = 0.01
"""With many pairs a test confirms effects too small to matter. Those below this get no dot."""
INTERCHANGE_SCORE = (
    "how far the log-odds move towards the answer of the prompt that the state was taken from"
)


def shown_sign(test: Any, column: str = "value") -> int:
    """Gives 1 or -1 for what a row's corrected test shows, and 0 if it does not decide."""
    if not test.significant:
        return 0
    return 1 if getattr(test, column) > 0 else -1


def gets_dot(cells: pd.DataFrame) -> pd.Series:
    """Tells which cells have an effect that is both confirmed and large enough to mark."""
    return cells["significant"] & (cells["value"].abs() >= LEAST_MARKED)


def marks_note(cells: pd.DataFrame, last_layer: pd.Series | int) -> str:
    """Says what the marks on these cells mean.

    Args:
        cells: Rows of patching.csv.
        last_layer: That of the model, or of each cell's.
    """
    sentences = [
        f"A dot marks an effect of at least {LEAST_MARKED:g} in size that holds after "
        "Benjamini-Hochberg correction."
    ]
    if cells["chosen"].any():
        sentences.append("A ring marks what one half of the pairs chose.")
    if cells["trivial"].any():
        reasons = why_trivial(cells, last_layer)
        sentences.append(f"A cross marks a trivial cell, which is not tested: {reasons}.")
    return " ".join(sentences)


def why_trivial(cells: pd.DataFrame, last_layer: pd.Series | int) -> str:
    """Gives the reasons that apply to the trivial ones among these cells, as a clause."""
    is_first = cells["layer"] == 0
    is_last = cells["layer"] == last_layer
    is_between = ~(is_first | is_last)
    # Between those layers, a trivial cell is 0 or 1 up to rounding.
    is_idle = ~(cells["value"] > 0.5)
    reasons = {
        "a patch of layer 0 swaps the words themselves": is_first,
        "a patch of the last layer swaps what the answer is read from": is_last,
        "a patch before the prompts differ changes nothing": is_between & is_idle,
        "a patch from the first difference to the end swaps the whole run": is_between & ~is_idle,
    }
    applying = [reason for reason, where in reasons.items() if (cells["trivial"] & where).any()]
    return "; ".join(applying)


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
