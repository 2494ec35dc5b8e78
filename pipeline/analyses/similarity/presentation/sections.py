"""Heatmaps of similarity, with each measure's noise floor."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from pipeline.analyses.similarity.stored import (
    FEW_NEURONS,
    NEAR_FLOOR,
    SIMILARITY_RESULTS,
    STANDARDISED,
    SimilarityManifest,
    is_near_floor,
)
from pipeline.errors import layers_named
from pipeline.models.site_kinds import RESIDUAL
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.heatmaps import similarity_heatmap
from pipeline.report.wording import digits, listed
from pipeline.store.study_results import StudyResults

_CELL = ["stack_a", "layer_a", "stack_b", "layer_b"]
_KEYS = "corpus unit measure model_a site_a layer_a model_b site_b layer_b".split()


def stack_names(cells: pd.DataFrame, side: str) -> pd.Series:
    """Each row's model, with its site unless that is the residual stream."""
    models = cells[f"model_{side}"].astype(str)
    if (sites := cells.get(f"site_{side}")) is None:
        return models
    return models.where(sites == RESIDUAL, models + " (" + sites + ")")


def standardised_first(measures: Iterable[str]) -> list[str]:
    return sorted(set(measures), key=lambda name: (not name.endswith(STANDARDISED), name))


def floors_of(table: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows of the similarity `table` that hold a noise floor for one of these cells."""
    floors = table[table["condition"] == "permuted"].dropna(subset="value")
    return floors.merge(cells.filter(_KEYS))


def floor_range(floors: pd.DataFrame) -> str:
    """Such as '0.391 to 0.402'."""
    ends = (digits(end, "") for end in floors["value"].agg(["min", "max"]))
    return " to ".join(dict.fromkeys(ends))


def near_floor_sentences(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> list[str]:
    """Says how many cells are near their own floor, if any are. A layer is not its own pair."""
    keys = [key for key in _KEYS if key in cells]
    pairs = cells.merge(floors[[*keys, "value"]], on=keys, suffixes=("", "_floor"))
    is_same_stack = stack_names(pairs, "a") == stack_names(pairs, "b")
    pairs = pairs[~(is_same_stack & (pairs["layer_a"] == pairs["layer_b"]))]
    near = is_near_floor(pairs["value"], pairs["value_floor"])
    if not near.any():
        return []
    return [
        f"{title} is near its noise floor in {near.sum()} of the {len(pairs)} cells that compare "
        f"two layers of like depth: it comes under {NEAR_FLOOR:.0%} of the way from the floor to 1."
    ]


def similarity_sections(study: StudyResults, table: pd.DataFrame) -> Iterator[Section]:
    for (corpus, unit), part in table.groupby(["corpus", "unit"], sort=False):
        part = part.assign(stack_a=stack_names(part, "a"), stack_b=stack_names(part, "b"))
        own = part.drop_duplicates("stack_a")
        stacks = [s for name in study.cards for s in own.loc[own["model_a"] == name, "stack_a"]]
        titles = {
            name: m.title for name, m in study[SIMILARITY_RESULTS][corpus].manifest.measures.items()
        }
        observed = part[part["condition"] == "observed"]
        section = Section(f"Similarity of {unit} vectors: {corpus}")
        section.text += _introduction(part, unit)
        section.text += _standardising(study[SIMILARITY_RESULTS][corpus].manifest, unit)
        section.text += _empty_cells(observed, titles)
        specs = {}
        by_measure = dict(iter(observed.dropna(subset="value").groupby("measure")))
        for measure in standardised_first(by_measure):
            cells, title = by_measure[measure], titles[measure]
            floors = part.query("condition == 'permuted' and measure == @measure")
            floors = floors.dropna(subset="value")
            if len(floors):
                title += f" (noise floor {floor_range(floors)})"
                section.text += near_floor_sentences(titles[measure], cells, floors)
                cells = cells.assign(floor=_floors(cells, floors))
            side = min(880, 200 * max(2, len(stacks)))
            specs[measure] = similarity_heatmap(title, titles[measure], cells, stacks, side)
        caption = "Layer against layer. Where order matters, the row's layer is the first argument."
        if len(stacks) <= 2 and specs:
            spec = charts.own_colours(charts.panels(list(specs.values()), columns=2))
            section.blocks.append(Figure(f"{corpus}_{unit}_similarity", caption, spec))
        else:
            section.blocks += [
                Figure(f"{corpus}_{unit}_{m}", caption, spec) for m, spec in specs.items()
            ]
        yield section


def _introduction(part: pd.DataFrame, unit: str) -> Iterator[str]:
    # Between two models that differ in their pooling, a row names both.
    poolings = part.loc[part["model_a"] == part["model_b"], ["model_a", "pooling"]]
    poolings = poolings[poolings["pooling"] != "given"].drop_duplicates()
    named = [f"{pooling} for {model}" for model, pooling in poolings.to_numpy()]
    if poolings["pooling"].nunique() == 1:
        named = [poolings["pooling"].iloc[0]]
    pooled = f", pooled by {listed(named)}" if named else ""
    yield (
        f"Over {part['rows'].iloc[0]:,} {unit}s{pooled}. 1 means that the measure cannot tell two "
        "layers apart, though one may be a rotated or rescaled copy of the other."
    )
    if (part["condition"] == "permuted").any():
        yield (
            "The noise floor is what a measure gives when one side's rows are shuffled. It is "
            "taken for layers of like depth. A value shows likeness only as far as it lies above "
            "its floor."
        )


def _standardising(manifest: SimilarityManifest, unit: str) -> Iterator[str]:
    if not manifest.settings.standardise:
        return
    yield (
        "A standardised measure gives each neuron the same variance. A few neurons with far more "
        "than the rest can decide a raw one."
    )
    for loud in manifest.dominated:
        if loud.unit == unit:
            site = "" if loud.site == RESIDUAL else f" ({loud.site})"
            yield (
                f"In {loud.model}{site}, {FEW_NEURONS} neurons hold up to {loud.share:.0%} of the "
                f"variance at {layers_named(loud.layers)}, so read the standardised form there."
            )


def _empty_cells(observed: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each measure and cause, although a reason goes on to give a pair's widths."""
    empty = observed.dropna(subset="reason")
    causes = [reason.partition(": ")[0] for reason in empty["reason"]]
    for (measure, cause), cells in empty.assign(cause=causes).groupby(["measure", "cause"]):
        count = "1 cell is" if len(cells) == 1 else f"{len(cells)} cells are"
        reason = cells["reason"].iloc[0] if cells["reason"].nunique() == 1 else cause
        yield f"For {titles[measure]}, {count} empty: {reason}."


def _floors(cells: pd.DataFrame, floors: pd.DataFrame) -> list[str]:
    """Each cell's own, or else one that shares its row's layer or its column's."""
    own, by_row, by_column = {}, {}, {}
    for a, i, b, j, value in floors[[*_CELL, "value"]].itertuples(index=False):
        own[a, i, b, j] = digits(value, "")
        by_row[a, i, b] = by_column[a, b, j] = f"{digits(value, '')}, at layers {i} and {j}"
    return [
        own.get((a, i, b, j)) or by_row.get((a, i, b)) or by_column.get((a, b, j), "not taken")
        for a, i, b, j in cells[_CELL].itertuples(index=False)
    ]
