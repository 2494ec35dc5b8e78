"""Heatmaps of similarity, with each measure's noise floor."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.heatmaps import similarity_heatmap
from pipeline.report.wording import digits
from pipeline.scoring.results import StudyResults
from pipeline.similarity.stored import STANDARDISED
from pipeline.vectors.stored import RESIDUAL

_CELL = ["stack_a", "layer_a", "stack_b", "layer_b"]


def stack_names(cells: pd.DataFrame, side: str) -> pd.Series:
    """Each row's model, with its site unless that is the residual stream."""
    models = cells[f"model_{side}"].astype(str)
    if (sites := cells.get(f"site_{side}")) is None:
        return models
    return models.where(sites == RESIDUAL, models + " (" + sites + ")")


def standardised_first(measures: Iterable[str]) -> list[str]:
    return sorted(set(measures), key=lambda name: (not name.endswith(STANDARDISED), name))


def similarity_sections(study: StudyResults, table: pd.DataFrame) -> Iterator[Section]:
    for (corpus, unit), part in table.groupby(["corpus", "unit"], sort=False):
        part = part.assign(stack_a=stack_names(part, "a"), stack_b=stack_names(part, "b"))
        own = part.drop_duplicates("stack_a")
        stacks = [s for name in study.cards() for s in own.loc[own["model_a"] == name, "stack_a"]]
        titles = {name: m.title for name, m in study.similarity[corpus].manifest.measures.items()}
        observed = part[part["condition"] == "observed"]
        section = Section(f"Similarity of {unit} vectors: {corpus}")
        section.text.append(
            f"Over {part['rows'].iloc[0]:,} {unit}s, pooled by "
            f"{', '.join(part['pooling'].unique())}. 1 means identical. The noise floor is what a "
            "measure gives when one side's rows are shuffled. It is taken for layers of like depth."
        )
        if any(name.endswith(STANDARDISED) for name in titles):
            section.text.append(
                "A standardised measure gives each neuron the same variance. A few neurons with "
                "far more than the rest can decide a raw one."
            )
        for (measure, reason), cells in observed.groupby(["measure", "reason"]):
            section.text.append(f"{len(cells)} {titles[measure]} cells are empty: {reason}.")
        specs = {}
        by_measure = dict(iter(observed.dropna(subset="value").groupby("measure")))
        for measure in standardised_first(by_measure):
            cells, title = by_measure[measure], titles[measure]
            floors = part.query("condition == 'permuted' and measure == @measure")
            if len(floors := floors.dropna(subset="value")):
                ends = dict.fromkeys(
                    digits(end, measure) for end in floors["value"].agg(["min", "max"])
                )
                title += f" (noise floor {' to '.join(ends)})"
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
