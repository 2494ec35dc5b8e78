"""The section on patching: the maps beside the probes' curves, and interchange by layer."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.generation.presentation.wording import shown_prompt
from pipeline.analyses.patching.presentation.wording import (
    INTERCHANGE_SCORE,
    METHODS,
    cell_name,
    gets_dot,
    map_rows,
    map_title,
    marks_note,
    place_name,
    shown_sign,
)
from pipeline.analyses.patching.stored import (
    LOG_ODDS,
    PATCHING_RESULTS,
    PROBE_ACCURACY,
    PROBE_CHANCE,
    SHARE_OF_GAP,
    PatchingManifest,
)
from pipeline.analyses.probing.presentation.beside import linear_curves, sites_panel
from pipeline.analyses.probing.presentation.views import is_first_view
from pipeline.models.site_kinds import HEADS
from pipeline.report import charts
from pipeline.report.blocks import Block, Figure, Section
from pipeline.report.charts import Spec
from pipeline.report.component_map import map_panel
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.estimate import Estimate
from pipeline.report.heatmaps import diverging_ramp
from pipeline.report.lines import line_panel, tooltip_texts, with_level
from pipeline.report.table import Table
from pipeline.report.wording import capitalise_first, metric_name, site_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_VERDICTS = {1: "more", -1: "less", 0: "no difference shown"}
_INTRODUCTION = (
    "Denoising runs the corrupt prompt with one state from the clean one, and asks whether that "
    "state is enough. Noising does the reverse, and asks whether it is needed. A value of 1 is the "
    "whole gap between the two prompts, and 0 is no change."
)
# Without `tasks`, a model's curves are drawn beside its maps if it has no more than this.
_MOST_UNASKED_CURVES = 2


def patching_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives one section for all entries."""
    section = Section("Patching", [_INTRODUCTION])
    for name, results in study[PATCHING_RESULTS].items():
        own = {key: table[table["run"] == name] for key, table in tables.items() if "run" in table}
        section.blocks += _entry_blocks(
            name, results.manifest, own, _curves(results.manifest, tables)
        )
    if section.blocks:
        yield section


def _entry_blocks(
    run: str, manifest: PatchingManifest, tables: Tables, curves: list[Spec]
) -> Iterator[Block]:
    model = manifest.settings.model
    whose = f"{model} ({run})"
    has_ratio = tables["patching_gaps"]["has_ratio"].all()
    for site, cells in tables["patching"].groupby("site", sort=False) if has_ratio else ():
        caption = (
            f"Patching the {site_name(site)} of {whose}: the share of the gap, over all "
            f"{cells['pairs'].iloc[0]:,} pairs. {marks_note(cells, manifest.model.layers)} "
            f"{CORRECTION_NOTE}"
        )
        spec = charts.panels([*_maps(cells, manifest.has_regions), *curves], columns=3)
        yield Figure(
            f"{run}_patching_{site}", caption, charts.with_separate_legends(spec), (model,)
        )
        curves = []
    if len(tables["patching_top"]):
        caption = (
            f"The components of {whose} that one half of the pairs chose, on the other half. "
            f"{CORRECTION_NOTE}"
        )
        yield Table(f"{run}_components", caption, _chosen_cells(tables, manifest), models=(model,))
    if len(tables["interchange"]):
        yield _interchange_figure(run, model, tables["interchange"])
        caption = (
            f"Interchange in {whose}: paired differences, on average over the layers. "
            f"{CORRECTION_NOTE}"
        )
        cells = _contrast_cells(tables["interchange_tests"])
        yield Table(f"{run}_interchange", caption, cells, models=(model,), folded=True)
    if len(tables["patching_examples"]):
        caption = f"The first pairs of {run}, with {model}'s {metric_name(manifest.metric)}."
        cells = _example_cells(tables["patching_examples"], manifest.metric)
        yield Table(f"{run}_pairs", caption, cells, models=(model,), folded=has_ratio)


def _curves(manifest: PatchingManifest, tables: Tables) -> list[Spec]:
    """Draws the curves of the model's probes that belong beside the maps."""
    if tables["probes"].empty:
        return []
    curves = linear_curves(tables)
    curves = curves[(curves["model"] == manifest.settings.model) & is_first_view(curves)]
    if manifest.settings.tasks:
        curves = curves[curves["task"].isin(manifest.settings.tasks)]
    by_task = curves.groupby(["corpus", "unit", "task"], sort=False)
    if len(by_task) > _MOST_UNASKED_CURVES and not manifest.settings.tasks:
        return []
    return [sites_panel(rows, list(curves["site"].unique())) for _, rows in by_task]


def _maps(cells: pd.DataFrame, has_regions: bool) -> Iterator[Spec]:
    """Draws one site's map in each direction, on one scale."""
    colour = diverging_ramp("value", cells["value"], metric_name(SHARE_OF_GAP))
    for (site, direction), part in cells.groupby(["site", "direction"], sort=False):
        said = tooltip_texts(part, part["metric"].iloc[0])
        part = part.assign(row=map_rows(part, has_regions), said=said).astype({"layer": int})
        part["significant"] = gets_dot(part)
        yield map_panel(map_title(site, direction), part, colour, "head" if site == HEADS else None)


def _chosen_cells(tables: Tables, manifest: PatchingManifest) -> pd.DataFrame:
    """Lists each chosen component alone, and then its set beside the random ones."""
    rows = []
    for (site, direction), top in tables["patching_top"].groupby(["site", "direction"], sort=False):
        title = map_title(site, direction)
        for cell in top.itertuples():
            name = cell_name(cell, manifest.has_regions)
            rows.append(
                {"Map": title, "Patched": name, "Share of the gap": Estimate.from_row(cell)}
            )
        sets = tables["patching_sets"].query("site == @site and direction == @direction")
        for together in sets.itertuples():
            rows.append(
                {
                    "Map": title,
                    "Patched": "these together",
                    "Share of the gap": Estimate.from_row(together),
                    "Random sets": Estimate.from_row(together, "controls"),
                    "Beyond them": Estimate.from_row(together, "excess", is_difference=True),
                    "Verdict": _VERDICTS[shown_sign(together, "excess")],
                }
            )
    return pd.DataFrame(rows).fillna("")


def _interchange_figure(run: str, model: str, scores: pd.DataFrame) -> Figure:
    """Draws for each place the effects by layer, and beside them the probe's accuracy."""
    scores = scores.dropna(subset="layer").astype({"layer": int})
    scores = scores.assign(series=scores["method"].map(METHODS))
    series = list(METHODS.values())
    panels = []
    for at, rows in scores.groupby("at", sort=False):
        is_accuracy = rows["method"] == PROBE_ACCURACY
        where = place_name(at)
        panels.append(line_panel(f"Interchange at {where}", rows[~is_accuracy], series, LOG_ODDS))
        accuracy = line_panel(f"The probe at {where}", rows[is_accuracy], series, "accuracy")
        panels.append(with_level(accuracy, PROBE_CHANCE))
    caption = (
        f"Interchange in the residual stream of {model} ({run}): {INTERCHANGE_SCORE}, on "
        f"{scores['pairs'].iloc[0]:,} held-out pairs, with 95% intervals. All directions were "
        "found on the other pairs. Grey lines are at chance."
    )
    return Figure(f"{run}_interchange", caption, charts.panels(panels), (model,))


def _contrast_cells(tests: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for test in tests.itertuples():
        rows.append(
            {
                "At": place_name(test.at),
                "Method": capitalise_first(METHODS[test.method]),
                "Against": METHODS.get(test.against, test.against),
                "Difference": Estimate.from_row(test, "difference", is_difference=True),
                "Verdict": _VERDICTS[shown_sign(test, "difference")],
            }
        )
    return pd.DataFrame(rows)


def _example_cells(examples: pd.DataFrame, metric: str) -> pd.DataFrame:
    cells = {
        "Clean prompt": examples["clean_text"].map(shown_prompt),
        "Corrupt prompt": examples["corrupt_text"].map(shown_prompt),
        "Right": examples["right"],
        "Wrong": examples["wrong"],
        "After clean": Estimate.from_column(examples, "clean", metric=metric),
        "After corrupt": Estimate.from_column(examples, "corrupt", metric=metric),
    }
    if not examples["wrong"].fillna("").any():
        del cells["Wrong"]
    return pd.DataFrame(cells)
