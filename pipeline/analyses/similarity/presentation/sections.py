"""The page's heatmaps of similarity, and what it says of their noise floors.

A *cell* is a row of the table `similarity` whose condition is `observed`, and a *floor* is one
whose condition is `permuted`. A *stack* is the layers of one model at one site.
"""

from collections import Counter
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
from pipeline.report.blocks import Figure, Note, Section
from pipeline.report.estimate import Estimate
from pipeline.report.live_text import Count, LiveText, Range
from pipeline.report.table import Models, models_by_row
from pipeline.store.study_results import StudyResults

# A cell and its own noise floor agree in these columns.
_CELL_KEYS = "corpus unit measure model_a site_a layer_a model_b site_b layer_b".split()
_HEATMAP_POSITION = ["stack_a", "layer_a", "stack_b", "layer_b"]
# Every measure is shown on the same scale, whatever a user has named it.
_METRIC = "similarity"
_CAPTION = "Layer against layer. Where order matters, the row's layer is the first argument."
_STANDARDISING = (
    "A standardised measure gives each neuron the same variance. A few neurons with far more than "
    "the rest can decide a raw one."
)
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


def floor_range(floors: pd.DataFrame) -> Range:
    """Gives the range of some floors, as in "0.391 to 0.402", or one number if they agree."""
    floors = floors.sort_values("value")
    pairs = floors.groupby(["model_a", "model_b"], sort=False, observed=True)
    # Whichever models are shown, the range's ends are among each pair's lowest and highest.
    ends = floors[(pairs.cumcount() == 0) | (pairs.cumcount(ascending=False) == 0)]
    texts = [str(estimate) for estimate in Estimate.from_column(ends, metric=_METRIC)]
    return Range(list(zip(models_by_row(ends), texts, strict=True)))


def _count_by_models(cells: pd.DataFrame) -> Counter[Models]:
    return Counter(models_by_row(cells))


def near_floor_sentences(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> list[str]:
    """Says how many cells are near their own floor, if any are.

    Only cells that have a floor of their own count, and no layer against itself does.
    """
    pairs = cells.merge(floors[[*_CELL_KEYS, "value"]], on=_CELL_KEYS, suffixes=("", "_floor"))
    is_same_stack = stack_names(pairs, "a") == stack_names(pairs, "b")
    is_same_layer = is_same_stack & (pairs["layer_a"] == pairs["layer_b"])
    pairs = pairs[~is_same_layer]
    near_pairs = pairs[is_near_floor(pairs["value"], pairs["value_floor"])]
    if near_pairs.empty:
        return []
    sentence = LiveText.of(
        f"{title} is near its noise floor in ",
        Count(_count_by_models(near_pairs)),
        " of the ",
        Count(_count_by_models(pairs)),
        f" cells that compare two layers of like depth: it comes under {NEAR_FLOOR:.0%} of the way "
        "from the floor to 1.",
    )
    return [sentence]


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
    poolings = _poolings(rows)
    section.text.extend(_introduction(rows, unit, poolings))
    if len(set(poolings.values())) > 1:
        for model, pooling in poolings.items():
            section.blocks.append(
                Note(f"The vectors of {model} are pooled by {pooling}.", (model,))
            )
    if manifest.settings.standardise:
        section.text.append(_STANDARDISING)
        section.blocks.extend(_dominance_notes(manifest, unit))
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


def _introduction(rows: pd.DataFrame, unit: str, poolings: Mapping[str, str]) -> Iterator[str]:
    """Says what was compared, and how to read a value and its floor."""
    distinct_poolings = set(poolings.values())
    pooled = f", pooled by {distinct_poolings.pop()}" if len(distinct_poolings) == 1 else ""
    yield (
        f"Over {rows['rows'].iloc[0]:,} {unit}s{pooled}. 1 means that the measure "
        "cannot tell two layers apart, though one may be a rotated or rescaled copy of the other."
    )
    if (rows["condition"] == "permuted").any():
        yield (
            "The noise floor is what a measure gives when one side's rows are shuffled. It is "
            "taken for layers of like depth. A value shows likeness only as far as it lies above "
            "its floor."
        )


def _poolings(rows: pd.DataFrame) -> dict[str, str]:
    """Gives the pooling of each model whose vectors were pooled here, and not given by the user."""
    # A row between two models may name two poolings, so only rows within a model are read.
    is_within_model = rows["model_a"] == rows["model_b"]
    pooled = rows[is_within_model & (rows["pooling"] != "given")]
    return dict(zip(pooled["model_a"], pooled["pooling"], strict=True))


def _dominance_notes(manifest: SimilarityManifest, unit: str) -> Iterator[Note]:
    """Names the layers at which standardising matters most."""
    for dominated in manifest.dominated:
        if dominated.unit != unit:
            continue
        site = "" if dominated.site == RESIDUAL else f" ({dominated.site})"
        text = (
            f"In {dominated.model}{site}, {FEW_NEURONS} neurons hold up to {dominated.share:.0%} "
            f"of the variance at {describe_layers(dominated.layers)}, so read the standardised "
            "form there."
        )
        yield Note(text, (dominated.model,))


def _empty_cell_sentences(observed: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[str]:
    """Says why cells have no value, in one sentence for each measure and cause."""
    empty_cells = observed.dropna(subset="reason")
    # After a colon, a reason goes on to details that vary between pairs, such as their widths.
    causes = [reason.partition(": ")[0] for reason in empty_cells["reason"]]
    for (measure, cause), cells in empty_cells.assign(cause=causes).groupby(["measure", "cause"]):
        count = Count(_count_by_models(cells), " cell is", " cells are")
        reason = cells["reason"].iloc[0] if cells["reason"].nunique() == 1 else cause
        yield LiveText.of(f"For {titles[measure]}, ", count, f" empty: {reason}.")


def _heatmap(
    measure_title: str, cells: pd.DataFrame, floors: pd.DataFrame, stacks: list[str]
) -> charts.Spec:
    """Draws one measure between all layers, with any floors in its title and its tooltips."""
    title = measure_title
    if len(floors):
        title = LiveText.of(f"{measure_title} (noise floor ", floor_range(floors), ")")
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
