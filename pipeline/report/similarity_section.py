"""Heatmaps of similarity, with each measure's noise floor."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.scoring.results import StudyResults
from pipeline.similarity.stored import STANDARDISED
from pipeline.vectors.stored import RESIDUAL


def stack_names(cells: pd.DataFrame, side: str) -> pd.Series:
    """Each row's model, with its site unless that is the residual stream."""
    models = cells[f"model_{side}"].astype(str)
    if (sites := cells.get(f"site_{side}")) is None:
        return models
    return models.where(sites == RESIDUAL, models + " (" + sites + ")")


def similarity_sections(study: StudyResults, table: pd.DataFrame) -> Iterator[Section]:
    for (corpus, unit), part in table.groupby(["corpus", "unit"], sort=False):
        part = part.assign(stack_a=stack_names(part, "a"), stack_b=stack_names(part, "b"))
        own = part.drop_duplicates("stack_a")
        models = [s for name in study.cards() for s in own.loc[own["model_a"] == name, "stack_a"]]
        titles = {name: m.title for name, m in study.similarity[corpus].manifest.measures.items()}
        observed = part[part["condition"] == "observed"]
        section = Section(f"Similarity of {unit} vectors: {corpus}")
        section.text.append(
            f"Over {part['rows'].iloc[0]:,} {unit}s, pooled by "
            f"{', '.join(part['pooling'].unique())}. 1 means identical. The floor is the range "
            "that a measure gives when one side's rows are shuffled."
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
        for measure in sorted(by_measure, key=lambda name: not name.endswith(STANDARDISED)):
            cells = by_measure[measure]
            floor = part.query("condition == 'permuted' and measure == @measure")["value"].dropna()
            title = titles[measure] + (
                f" (floor {floor.min():z.2f} to {floor.max():z.2f})" if len(floor) else ""
            )
            specs[measure] = charts.similarity_heatmap(
                title, cells, models, side=min(880, 200 * max(2, len(models)))
            )
        caption = "Layer against layer. Where order matters, the row's layer is the first argument."
        if len(models) <= 2 and specs:
            spec = charts.panels(list(specs.values()), columns=2)
            spec["resolve"] = {"scale": {"color": "independent"}}
            section.blocks.append(Figure(f"{corpus}_{unit}_similarity", caption, spec, canvas=True))
        else:
            section.blocks += [
                Figure(f"{corpus}_{unit}_{m}", caption, spec, canvas=True)
                for m, spec in specs.items()
            ]
        yield section
