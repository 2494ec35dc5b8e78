"""The page's heatmaps of similarity, and what it says of their noise floors.

A *cell* is a row of the table `similarity` whose condition is `observed`, and a *floor* is one
whose condition is `permuted`. A *stack* is the layers of one model at one site.
"""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from pipeline.analyses.similarity.presentation.heatmap import similarity_heatmap
from pipeline.analyses.similarity.stored import (
    FEW_NEURONS,
    NEAR_FLOOR,
    SIMILARITY_RESULTS,
    STANDARDISED,
    SimilarityManifest,
    is_near_floor,
)
from pipeline.errors import describe_layers
from pipeline.models.site_kinds import RESIDUAL
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.estimate import Estimate
from pipeline.report.wording import join_with_and
from pipeline.store.study_results import StudyResults

# A cell and its own noise floor agree in these columns.
_CELL_KEYS = "corpus unit measure model_a site_a layer_a model_b site_b layer_b".split()
_HEATMAP_POSITION = ["stack_a", "layer_a", "stack_b", "layer_b"]
# Every measure is shown on the same scale, whatever a user has named it.
_METRIC = "similarity"
_CAPTION = "Layer against layer. Where order matters, the row's layer is the first argument."
_PIXELS_PER_STACK = 200
_MAX_HEATMAP_PIXELS = 880


def similarity_sections(study: StudyResults, table: pd.DataFrame) -> Iterator[Section]:
    """Gives a section for each corpus and unit, with a heatmap for each measure."""
    for (corpus, unit), rows in table.groupby(["corpus", "unit"], sort=False):
        yield _section(study, corpus, unit, rows)


def stack_names(cells: pd.DataFrame, side: str) -> pd.Series:
    """Names each row's model on side `a` or `b`, with its site unless that is the residual."""
    models = cells[f"model_{side}"].astype(str)
    sites = cells[f"site_{side}"]
    return models.where(sites == RESIDUAL, models + " (" + sites + ")")


def standardised_first(measures: Iterable[str]) -> list[str]:
    """Sorts the distinct measures as they are shown: the standardised ones, and then the raw."""
    return sorted(set(measures), key=lambda name: (not name.endswith(STANDARDISED), name))


def floors_of(table: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Picks the rows of the similarity `table` that hold the noise floor of one of these cells."""
    floors = table[table["condition"] == "permuted"].dropna(subset="value")
    return floors.merge(cells[_CELL_KEYS])


def floor_range(floors: pd.DataFrame) -> str:
    """Writes the range of some floors as in "0.391 to 0.402", or as one number if they agree."""
    estimates = Estimate.from_column(floors, metric=_METRIC)
    lowest = str(min(estimates, key=lambda estimate: estimate.value))
    highest = str(max(estimates, key=lambda estimate: estimate.value))
    return lowest if lowest == highest else f"{lowest} to {highest}"


def near_floor_sentences(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> list[str]:
    """Says how many cells are near their own floor, if any are.

    Only cells that have a floor of their own count, and no layer against itself does.
    """
    pairs = cells.merge(floors[[*_CELL_KEYS, "value"]], on=_CELL_KEYS, suffixes=("", "_floor"))
    is_same_stack = stack_names(pairs, "a") == stack_names(pairs, "b")
    is_same_layer = is_same_stack & (pairs["layer_a"] == pairs["layer_b"])
    pairs = pairs[~is_same_layer]
    near_count = is_near_floor(pairs["value"], pairs["value_floor"]).sum()
    if not near_count:
        return []
    return [
        f"{title} is near its noise floor in {near_count} of the {len(pairs)} cells that compare "
        f"two layers of like depth: it comes under {NEAR_FLOOR:.0%} of the way from the floor to 1."
    ]


def _section(study: StudyResults, corpus: str, unit: str, rows: pd.DataFrame) -> Section:
    """Makes the section of one corpus and unit from its rows of the table."""
    manifest = study[SIMILARITY_RESULTS][corpus].manifest
    titles = {name: measure.title for name, measure in manifest.measures.items()}
    rows = rows.assign(stack_a=stack_names(rows, "a"), stack_b=stack_names(rows, "b"))
    stacks = _stacks_in_order(study, rows)
    observed = rows[rows["condition"] == "observed"]
    all_cells = observed.dropna(subset="value")
    all_floors = rows[rows["condition"] == "permuted"].dropna(subset="value")

    section = Section(f"Similarity of {unit} vectors: {corpus}")
    section.text.extend(_introduction(rows, unit))
    section.text.extend(_standardising_sentences(manifest, unit))
    section.text.extend(_empty_cell_sentences(observed, titles))
    heatmaps = {}
    for measure in standardised_first(all_cells["measure"].unique()):
        cells = all_cells[all_cells["measure"] == measure]
        floors = all_floors[all_floors["measure"] == measure]
        if len(floors):
            section.text.extend(near_floor_sentences(titles[measure], cells, floors))
        heatmaps[measure] = _heatmap(titles[measure], cells, floors, stacks)

    # The heatmaps of one or two stacks are small enough to share a figure.
    if heatmaps and len(stacks) <= 2:
        spec = charts.with_separate_legends(charts.panels(list(heatmaps.values()), columns=2))
        section.blocks.append(Figure(f"{corpus}_{unit}_similarity", _CAPTION, spec))
    else:
        for measure, spec in heatmaps.items():
            section.blocks.append(Figure(f"{corpus}_{unit}_{measure}", _CAPTION, spec))
    return section


def _stacks_in_order(study: StudyResults, rows: pd.DataFrame) -> list[str]:
    """Lists the stacks' names in the order of the study's models."""
    first_rows = rows.drop_duplicates("stack_a")
    stacks: list[str] = []
    for model in study.cards:
        stacks.extend(first_rows.loc[first_rows["model_a"] == model, "stack_a"])
    return stacks


def _introduction(rows: pd.DataFrame, unit: str) -> Iterator[str]:
    """Says what was compared, and how to read a value and its floor."""
    yield (
        f"Over {rows['rows'].iloc[0]:,} {unit}s{_pooling_clause(rows)}. 1 means that the measure "
        "cannot tell two layers apart, though one may be a rotated or rescaled copy of the other."
    )
    if (rows["condition"] == "permuted").any():
        yield (
            "The noise floor is what a measure gives when one side's rows are shuffled. It is "
            "taken for layers of like depth. A value shows likeness only as far as it lies above "
            "its floor."
        )


def _pooling_clause(rows: pd.DataFrame) -> str:
    """Writes ", pooled by mean", or names each model's pooling if they differ."""
    # A row between two models may name two poolings, so only rows within a model are read.
    poolings = rows.loc[rows["model_a"] == rows["model_b"], ["model_a", "pooling"]]
    # Vectors that the user gave were not pooled here.
    poolings = poolings[poolings["pooling"] != "given"].drop_duplicates()
    if poolings.empty:
        return ""
    if poolings["pooling"].nunique() == 1:
        return f", pooled by {poolings['pooling'].iloc[0]}"
    phrases = [f"{pooling} for {model}" for model, pooling in poolings.to_numpy()]
    return f", pooled by {join_with_and(phrases)}"


def _standardising_sentences(manifest: SimilarityManifest, unit: str) -> Iterator[str]:
    """Explains the standardised measures, and names the layers at which they matter most."""
    if not manifest.settings.standardise:
        return
    yield (
        "A standardised measure gives each neuron the same variance. A few neurons with far more "
        "than the rest can decide a raw one."
    )
    for dominated in manifest.dominated:
        if dominated.unit != unit:
            continue
        site = "" if dominated.site == RESIDUAL else f" ({dominated.site})"
        yield (
            f"In {dominated.model}{site}, {FEW_NEURONS} neurons hold up to {dominated.share:.0%} "
            f"of the variance at {describe_layers(dominated.layers)}, so read the "
            "standardised form "
            "there."
        )


def _empty_cell_sentences(observed: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[str]:
    """Says why cells have no value, in one sentence for each measure and cause."""
    empty_cells = observed.dropna(subset="reason")
    # After a colon, a reason goes on to details that vary between pairs, such as their widths.
    causes = [reason.partition(": ")[0] for reason in empty_cells["reason"]]
    for (measure, cause), cells in empty_cells.assign(cause=causes).groupby(["measure", "cause"]):
        count = "1 cell is" if len(cells) == 1 else f"{len(cells)} cells are"
        reason = cells["reason"].iloc[0] if cells["reason"].nunique() == 1 else cause
        yield f"For {titles[measure]}, {count} empty: {reason}."


def _heatmap(
    measure_title: str, cells: pd.DataFrame, floors: pd.DataFrame, stacks: list[str]
) -> charts.Spec:
    """Draws one measure between all layers, with any floors in its title and its tooltips."""
    title = measure_title
    if len(floors):
        title += f" (noise floor {floor_range(floors)})"
        cells = cells.assign(floor=_floor_tooltips(cells, floors))
    side = min(_MAX_HEATMAP_PIXELS, _PIXELS_PER_STACK * max(2, len(stacks)))
    return similarity_heatmap(title, measure_title, cells, stacks, side)


def _floor_tooltips(cells: pd.DataFrame, floors: pd.DataFrame) -> list[str]:
    """Writes each cell's own floor, or else one that shares its row's layer or its column's."""
    by_cell = {}
    by_row = {}
    by_column = {}
    positions = floors[_HEATMAP_POSITION].itertuples(index=False)
    estimates = Estimate.from_column(floors, metric=_METRIC)
    for (stack_a, layer_a, stack_b, layer_b), floor in zip(positions, estimates, strict=True):
        by_cell[stack_a, layer_a, stack_b, layer_b] = str(floor)
        with_layers = f"{floor}, at layers {layer_a} and {layer_b}"
        by_row[stack_a, layer_a, stack_b] = with_layers
        by_column[stack_a, stack_b, layer_b] = with_layers

    tooltips = []
    for stack_a, layer_a, stack_b, layer_b in cells[_HEATMAP_POSITION].itertuples(index=False):
        tooltips.append(
            by_cell.get((stack_a, layer_a, stack_b, layer_b))
            or by_row.get((stack_a, layer_a, stack_b))
            or by_column.get((stack_a, stack_b, layer_b), "not taken")
        )
    return tooltips
