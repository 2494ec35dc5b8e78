"""Says in sentences where patching moves the answer, and which directions the model uses."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.patching.presentation.wording import (
    METHODS,
    VERBS,
    at_position,
    cell_name,
    map_title,
    place_name,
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
    why_no_ratio,
)
from pipeline.errors import describe_layers
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.report.blocks import Finding
from pipeline.report.correction import above_chance_note, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.wording import capitalise_first, join_with_and, metric_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# A component that works against the answer is named only if its whole interval is below this.
_NOTABLY_NEGATIVE = -0.05
_REDUNDANT = "That is usual in the residual stream, whose layers hand on the same information."


def patching_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Gives the findings of each entry."""
    for name, results in study[PATCHING_RESULTS].items():
        manifest = results.manifest
        model = manifest.settings.model
        own = {key: table[table["run"] == name] for key, table in tables.items() if "run" in table}
        for text in _entry_texts(own, manifest.has_regions):
            yield Finding(f"Patching {model} ({name})", text, (model,))


def _entry_texts(tables: Tables, has_regions: bool) -> Iterator[str]:
    (gap,) = tables["patching_gaps"].itertuples()
    yield _describe_gap(gap)
    if not gap.has_ratio:
        return
    for (site, direction), cells in tables["patching"].groupby(["site", "direction"], sort=False):
        sets = tables["patching_sets"].query("site == @site and direction == @direction")
        top = tables["patching_top"].query("site == @site and direction == @direction")
        sentences = list(_describe_map(cells, has_regions))
        if cells["significant"].any():
            sentences.append(_describe_set(sets, top, has_regions))
        yield f"{map_title(site, direction)}: {' '.join(sentences)}"
    for at, scores in tables["interchange"].groupby("at", sort=False):
        tests = tables["interchange_tests"].query("at == @at").set_index(["method", "against"])
        means = scores[scores["layer"].isna()].set_index("method")
        layers = describe_layers(scores["layer"].dropna().unique())
        opening = f"Interchange at {place_name(at)}, on average over {layers}:"
        yield " ".join([opening, *_describe_interchange(means, tests), *_describe_spread(scores)])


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


def _describe_map(cells: pd.DataFrame, has_regions: bool) -> Iterator[str]:
    """Counts the cells with an effect, and says where it is large or runs the other way."""
    first = cells.iloc[0]
    noun = "heads" if first["site"] == HEADS else "cells"
    verb = VERBS[first["direction"]]
    shown = cells[cells["significant"]]
    if shown.empty:
        yield f"none of the {len(cells):,} {noun} has an effect that the corrected test confirms."
        return
    yield (
        f"the corrected test confirms an effect, however small, for {len(shown):,} of "
        f"{len(cells):,} {noun}."
    )

    large = shown[shown["ci_low"] > 0.5]
    places = []
    if noun == "heads":
        places = [f"at {cell_name(cell, has_regions)}" for cell in large.itertuples()]
    for _, part in large.groupby("position"):
        where = at_position(next(part.itertuples()), has_regions)
        places.append(f"{where} in {describe_layers(part['layer'])}")
    if places:
        yield f"A single patch {verb}s over half of the gap {', and '.join(places)}."
    else:
        yield f"No single patch is shown to {verb} over half of the gap."
    for cell in shown[shown["ci_high"] < _NOTABLY_NEGATIVE].nsmallest(1, "value").itertuples():
        name = capitalise_first(cell_name(cell, has_regions))
        yield f"{name} works most in the other direction, with {Estimate.from_row(cell)}."


def _describe_set(sets: pd.DataFrame, top: pd.DataFrame, has_regions: bool) -> str:
    """Names the chosen components only if, on held-out pairs, they beat random ones."""
    if sets.empty:
        return "No choice among them could be tested on held-out pairs."
    (row,) = sets.itertuples()
    verb = VERBS[row.direction]
    value = Estimate.from_row(row)
    excess = Estimate.from_row(row, "excess", is_difference=True)
    random = (
        f"As many random ones {verb} {Estimate.from_row(row, 'controls')}, and the difference is "
        f"{excess}"
    )
    held_out = f"On the {row.pairs:,} held-out pairs"
    if not row.significant:
        text = (
            f"One half of the pairs picked its best {row.components}. {held_out}, that choice "
            f"{verb}s {value}. {random}, which the corrected test does not confirm."
            f"{stricter_test_note(excess)}"
        )
        return f"{text} {_REDUNDANT}" if row.site == RESIDUAL and row.controls > 0.5 else text
    names = [cell_name(cell, has_regions) for cell in top.itertuples()]
    first = Estimate.from_row(top.iloc[0])
    if len(names) == 1:
        return f"One half of the pairs chose {names[0]}. {held_out} it {verb}s {value}. {random}."
    text = (
        f"One half of the pairs chose {join_with_and(names)}. {held_out}, the first {verb}s "
        f"{first} of the gap, and all together {value}. {random}."
    )
    # One strong component can carry a set whose other members do nothing.
    idle = [name for name, low in zip(names, top["ci_low"], strict=True) if not low > 0]
    if idle:
        text += f" Those pairs show no such effect for {join_with_and(idle)} alone."
    return text


def _describe_interchange(means: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """Gives each method's effect, and the verdicts on the probe's direction and on DAS."""

    def effect(method: str) -> Estimate:
        return Estimate.from_row(means.loc[method])

    def difference(method: str, against: str) -> Estimate:
        return Estimate.from_row(tests.loc[method, against], "difference", is_difference=True)

    def sign(method: str, against: str) -> int:
        test = tests.loc[method, against]
        return 0 if not test["significant"] else 1 if test["difference"] > 0 else -1

    yield (
        f"swapping the whole state moves the log-odds by {effect(WHOLE)}. Swapping along the "
        f"probe's direction moves them by {effect(PROBE)}, along the difference of means by "
        f"{effect(MEANS)}, and along random directions by {effect(RANDOM)}."
    )
    accuracy = effect(PROBE_ACCURACY)
    if sign(PROBE_ACCURACY, "chance") <= 0:
        yield (
            f"The probe is not shown to read the class there, with an accuracy of {accuracy}."
            f"{above_chance_note(accuracy, PROBE_CHANCE)}"
        )
    elif sign(PROBE, RANDOM) > 0:
        yield (
            f"The probe reads the class with an accuracy of {accuracy}, and its direction moves "
            "the answer more than random ones do."
        )
    else:
        yield (
            f"The probe reads the class with an accuracy of {accuracy}, but its direction is not "
            "shown to move the answer more than random ones do."
        )
    relations = {1: "more than", -1: "less than", 0: "an amount not shown to differ from"}
    correction = stricter_test_note(difference(DAS, PROBE), sign(DAS, PROBE) != 0)
    yield (
        f"DAS reaches {effect(DAS)}, which is {relations[sign(DAS, PROBE)]} {METHODS[PROBE]}: "
        f"{difference(DAS, PROBE)}.{correction} Its control reaches {effect(DAS_CONTROL)} with "
        "two unrelated words."
    )
    if sign(DAS, DAS_CONTROL) > 0:
        yield f"DAS exceeds that by {difference(DAS, DAS_CONTROL)}."
    else:
        yield "DAS is not shown to do better than that, so its effect may be its own making."


def _describe_spread(scores: pd.DataFrame) -> Iterator[str]:
    """Gives the range over the layers, since their average may describe none of them."""
    by_layer = scores[scores["method"] == WHOLE].dropna(subset="layer").sort_values("value")
    if len(by_layer) > 1:
        least, most = (
            f"{Estimate(row.value, row.metric)} at layer {int(row.layer)}"
            for row in by_layer.iloc[[0, -1]].itertuples()
        )
        yield f"By layer, the effect of the whole state runs from {least} to {most}."
