"""Says in sentences where patching moves the answer, and which directions the model uses."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.patching.presentation.wording import (
    LEAST_MARKED,
    METHODS,
    VERBS,
    at_position,
    cell_name,
    gets_dot,
    map_title,
    place_name,
    shown_sign,
    why_trivial,
)
from pipeline.analyses.patching.stored import (
    DAS,
    DAS_CONTROL,
    MEANS,
    PATCHING_RESULTS,
    PROBE,
    PROBE_ACCURACY,
    PROBE_CHANCE,
    RANDOM,
    WHOLE,
    PatchingManifest,
    why_no_ratio,
)
from pipeline.errors import describe_layers
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.report.blocks import Finding
from pipeline.report.correction import stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.wording import capitalise_first, join_with_and, metric_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# A component that works against the answer is named only if its whole interval is below this.
_NOTABLY_NEGATIVE = -0.05


def patching_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Gives the findings of each entry."""
    for name, results in study[PATCHING_RESULTS].items():
        manifest = results.manifest
        model = manifest.settings.model
        own = {key: table[table["run"] == name] for key, table in tables.items() if "run" in table}
        for text in _entry_texts(own, manifest):
            yield Finding(f"Patching {model} ({name})", text, (model,))


def _entry_texts(tables: Tables, manifest: PatchingManifest) -> Iterator[str]:
    (gap,) = tables["patching_gaps"].itertuples()
    yield _describe_gap(gap)
    if not gap.has_ratio:
        return
    for (site, direction), cells in tables["patching"].groupby(["site", "direction"], sort=False):
        sets = tables["patching_sets"].query("site == @site and direction == @direction")
        top = tables["patching_top"].query("site == @site and direction == @direction")
        sentences = list(_describe_map(cells, manifest))
        if cells["significant"].any():
            sentences += _describe_choice(top, sets, manifest)
        yield f"{map_title(site, direction)}: {' '.join(sentences)}"
    for at, scores in tables["interchange"].groupby("at", sort=False):
        tests = tables["interchange_tests"].query("at == @at").set_index(["method", "against"])
        means = scores[scores["layer"].isna()].set_index("method")
        layers = describe_layers(scores["layer"].dropna().unique())
        opening = f"Interchange at {place_name(at)}, on average over {layers}:"
        spread = _describe_spread(scores, manifest.model.layers)
        yield " ".join([opening, *_describe_interchange(means, tests), *spread])


def _describe_gap(gap: Any) -> str:
    clean, corrupt = (Estimate(value, gap.metric) for value in (gap.clean, gap.corrupt))
    text = (
        f"Over {gap.pairs:,} pairs, the {metric_name(gap.metric)} is {clean} after the clean "
        f"prompt and {corrupt} after the corrupt one. The gap is {Estimate.from_row(gap)}."
    )
    if not gap.has_ratio:
        reason = why_no_ratio(gap.value)
        return f"{text} {reason}, so no share of it is given and no component is named."
    if gap.value < 0:
        text += (
            " So the corrupt prompt favours the right answer more than the clean one does. Check "
            "that the columns are not swapped."
        )
    return text


def _describe_map(cells: pd.DataFrame, manifest: PatchingManifest) -> Iterator[str]:
    """Counts the cells with an effect, and says where it is large or runs the other way."""
    has_regions = manifest.has_regions
    first = cells.iloc[0]
    noun = "heads" if first["site"] == HEADS else "cells"
    verb = VERBS[first["direction"]]
    if cells["trivial"].all():
        yield f"every cell is trivial ({why_trivial(cells, manifest.model.layers)})."
        return
    if cells["trivial"].any():
        noun = "non-trivial cells"
    cells = cells[~cells["trivial"]]
    tested = f"{len(cells):,} {noun}"
    shown = cells[cells["significant"]]
    if shown.empty:
        yield f"none of the {tested} has an effect that the corrected test confirms."
        return
    yield f"the corrected test confirms an effect for {len(shown):,} of {tested}."
    slight = (~gets_dot(shown)).sum()
    if slight:
        yield f"For {slight:,} of those, its size is below {LEAST_MARKED:g} of the gap."

    large = shown[shown["ci_low"] > 0.5]
    places = []
    if noun == "heads":
        places = [f"at {cell_name(cell, has_regions)}" for cell in large.itertuples()]
    for _, part in large.groupby("position"):
        where = at_position(next(part.itertuples()), has_regions)
        places.append(f"{where} in {describe_layers(part['layer'])}")
    if places:
        yield f"A single patch {verb}s over half of the gap {', and '.join(places)}."
    elif (cells["ci_high"] < 0.5).all():
        yield f"Each of the {noun} {verb}s less than half of the gap."
    else:
        yield f"None of the {noun} is shown to {verb} over half of the gap."
    for cell in shown[shown["ci_high"] < _NOTABLY_NEGATIVE].nsmallest(1, "value").itertuples():
        name = capitalise_first(cell_name(cell, has_regions))
        yield f"{name} works most in the other direction, with {Estimate.from_row(cell)}."


def _describe_choice(
    top: pd.DataFrame, sets: pd.DataFrame, manifest: PatchingManifest
) -> Iterator[str]:
    """Says what one half of the pairs chose in a map, and how that did on the other half."""
    if top.empty:
        yield "No choice among them could be tested on held-out pairs."
    elif top["site"].iloc[0] == RESIDUAL:
        (cell,) = top.itertuples()
        yield _describe_strongest(cell, manifest.has_regions)
    else:
        (together,) = sets.itertuples()
        yield from _describe_set(together, top, manifest.has_regions)
        if together.components < manifest.settings.top:
            yield (
                f"The choice was of {together.components} and not {manifest.settings.top}, since "
                "it takes at most a third of the components that change anything, and leaves the "
                "rest for the random sets."
            )


def _describe_strongest(cell: Any, has_regions: bool) -> str:
    """Gives the held-out value of the one cell that is chosen in the residual stream."""
    value = Estimate.from_row(cell)
    verdicts = {
        1: ".",
        -1: ", so there it works in the other direction.",
        0: f", which the corrected test does not confirm.{stricter_test_note(value)}",
    }
    return (
        f"On one half of the pairs, the strongest was {cell_name(cell, has_regions)}. On the "
        f"{cell.pairs:,} held-out pairs it {VERBS[cell.direction]}s {value} of the gap"
        f"{verdicts[shown_sign(cell)]}"
    )


def _describe_set(row: Any, top: pd.DataFrame, has_regions: bool) -> Iterator[str]:
    """Names the chosen components only if, on held-out pairs, they beat random ones."""
    verb = VERBS[row.direction]
    value = Estimate.from_row(row)
    excess = Estimate.from_row(row, "excess", is_difference=True)
    random = (
        f"As many random ones {verb} {Estimate.from_row(row, 'controls')}, and the difference is "
        f"{excess}."
    )
    held_out = f"On the {row.pairs:,} held-out pairs"
    sign = shown_sign(row, "excess")
    if sign <= 0:
        yield f"One half of the pairs picked its best {row.components}."
        yield f"{held_out}, that choice {verb}s {value}. {random}"
        if sign < 0:
            yield "So the choice does worse than random ones."
        elif value.high < 0:
            yield f"So the choice {verb}s none of the gap."
        elif not value.low > 0:
            yield f"The choice is not shown to {verb} any of the gap."
        else:
            note = stricter_test_note(excess)
            yield f"The corrected test does not confirm that difference.{note}"
        return
    names = [cell_name(cell, has_regions) for cell in top.itertuples()]
    yield f"One half of the pairs chose {join_with_and(names)}."
    if len(names) == 1:
        yield f"{held_out} it {verb}s {value}. {random}"
        return
    first = Estimate.from_row(top.iloc[0])
    yield f"{held_out}, the first {verb}s {first} of the gap, and all together {value}. {random}"
    # One strong component can carry a set whose other members do nothing, or do harm.
    signs = np.array([shown_sign(cell) for cell in top.itertuples()])
    is_opposite = (signs < 0) & gets_dot(top).to_numpy()
    kinds = {"no such effect": (signs <= 0) & ~is_opposite, "the opposite effect": is_opposite}
    for what, is_of_kind in kinds.items():
        members = list(compress(names, is_of_kind))
        if members:
            yield f"Those pairs show {what} for {join_with_and(members)} alone."


def _describe_interchange(means: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """Gives each method's effect, and the verdicts on the probe's direction and on DAS."""

    def effect(method: str) -> Estimate:
        return Estimate.from_row(means.loc[method])

    def difference(method: str, against: str) -> Estimate:
        return Estimate.from_row(tests.loc[method, against], "difference", is_difference=True)

    def sign(method: str, against: str) -> int:
        return shown_sign(tests.loc[method, against], "difference")

    yield (
        f"swapping the whole state moves the log-odds by {effect(WHOLE)}. Swapping along the "
        f"probe's direction moves them by {effect(PROBE)}, along the difference of means by "
        f"{effect(MEANS)}, and along random directions by {effect(RANDOM)}."
    )
    accuracy = effect(PROBE_ACCURACY)
    if sign(PROBE_ACCURACY, "chance") < 0:
        yield f"The probe does worse than chance there, with an accuracy of {accuracy}."
    elif sign(PROBE_ACCURACY, "chance") == 0:
        yield (
            f"The probe is not shown to read the class there, with an accuracy of {accuracy}."
            f"{stricter_test_note(accuracy, null=PROBE_CHANCE)}"
        )
    else:
        uses = {
            1: "and its direction moves the answer more",
            -1: "but its direction moves the answer less",
            0: "but its direction is not shown to move the answer more",
        }
        yield (
            f"The probe reads the class with an accuracy of {accuracy}, "
            f"{uses[sign(PROBE, RANDOM)]} than random ones do."
        )
    relations = {1: "more than", -1: "less than", 0: "an amount not shown to differ from"}
    correction = stricter_test_note(difference(DAS, PROBE), sign(DAS, PROBE) != 0)
    yield (
        f"DAS reaches {effect(DAS)}, which is {relations[sign(DAS, PROBE)]} {METHODS[PROBE]}: "
        f"{difference(DAS, PROBE)}.{correction} Its control reaches {effect(DAS_CONTROL)} with "
        "two unrelated words."
    )
    margin = difference(DAS, DAS_CONTROL)
    doubt = "so its effect may be its own making."
    verdicts = {
        1: f"DAS exceeds that by {margin}.",
        -1: f"DAS does worse than that, with a difference of {margin}, {doubt}",
        0: f"DAS is not shown to differ from that, {doubt}{stricter_test_note(margin)}",
    }
    yield verdicts[sign(DAS, DAS_CONTROL)]


def _describe_spread(scores: pd.DataFrame, last_layer: int) -> Iterator[str]:
    """Gives the range over the layers, since their average may describe none of them."""
    by_layer = scores[scores["method"] == WHOLE].dropna(subset="layer").sort_values("value")
    if len(by_layer) < 2:
        return
    ends = []
    for row in by_layer.iloc[[0, -1]].itertuples():
        remark = " (where it is trivial)" if row.layer in (0, last_layer) else ""
        ends.append(f"{Estimate(row.value, row.metric)} at layer {int(row.layer)}{remark}")
    yield f"By layer, the effect of the whole state runs from {ends[0]} to {ends[1]}."
