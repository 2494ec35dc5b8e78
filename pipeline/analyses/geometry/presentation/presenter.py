"""Geometry's part of the report: its section, its methods and its figure for a paper."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.analyses.geometry.presentation.findings import geometry_findings
from pipeline.analyses.geometry.settings import MIN_ROWS
from pipeline.analyses.geometry.stored import JACKKNIFE_PARTS
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.lines import line_panel
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import BANDS_NOTE, CaptionedFigure, line_figure
from pipeline.report.paper.selection import Selection
from pipeline.report.presenter import Presenter
from pipeline.report.table import Table
from pipeline.report.wording import capitalise_first, join_with_and, metric_name, view_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_INTRODUCTION = (
    "These measures describe the cloud of each layer's vectors, and use no label. Both dimensions "
    "depend on the number of vectors, so compare them only on equally many. TwoNN underestimates "
    "dimensions above about 10, and more so the higher they are. The vectors are not standardised, "
    "so a few neurons with large values can lower both dimensions and raise the cosine."
)
_SHOWN = ["model", "site", "pooling", "layer", "metric", "value", "ci_low", "ci_high", "rows"]
_TERMS = (
    Term(
        "Intrinsic dimension",
        "ntrinsic dimension",
        "How many coordinates it takes to describe the vectors near any one of them. A rolled-up "
        "sheet has 2, however many directions it bends into.",
    ),
    Term(
        "Effective rank",
        "ffective rank",
        "How many straight directions the vectors spread over, where small ones count for less.",
    ),
    Term(
        "Mean cosine",
        "ean cosine",
        "The cosine of two vectors drawn at random, on average. It is 0 if the vectors point every "
        "way, and 1 if they all point the same way.",
    ),
)


def geometry_figure(selection: Selection) -> CaptionedFigure:
    """Draws a panel for each measure, with a line for each model."""
    rows = selection.tables["geometry"].dropna(subset="value")
    if selection.settings.metric and len(rows):
        rows = selection.select_metric(rows)
    rows = selection.select_rows(rows, "an entry under `geometry`")
    rows = rows.assign(name=rows["metric"].map(metric_name).map(capitalise_first))
    panels = selection.name_rows(rows, "name", "corpus", "unit")
    rows = rows.assign(panel=panels, series=selection.name_series(rows), changed="")
    measures = join_with_and(metric_name(metric) for metric in rows["metric"].unique())
    caption = f"The {measures} of each layer's vectors{describe_scope(selection, rows)}."
    return line_figure(selection, rows), caption, BANDS_NOTE


class GeometryPresenter(Presenter):
    files = {"geometry": "Each layer's intrinsic dimension, effective rank and mean cosine."}
    terms = _TERMS
    paper_figures = {"geometry": geometry_figure}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return geometry_findings(tables["geometry"])

    def sections(self, study: StudyResults, tables: Tables) -> Iterator[Section]:
        if tables["geometry"].empty:
            return
        section = Section("Geometry", [_INTRODUCTION])
        for (corpus, unit), rows in tables["geometry"].groupby(["corpus", "unit"], sort=False):
            name = f"{corpus}_{unit}_geometry"
            caption = f"The geometry of the {unit}s of {corpus} by layer, with 95% intervals."
            if rows["value"].notna().any():
                section.blocks.append(Figure(name, caption, _chart(rows.dropna(subset="value"))))
            section.blocks.append(Table.of_scores(name, caption, rows, _SHOWN, folded=True))
        yield section

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        if tables["geometry"].empty:
            return
        yield (
            f"Geometry was measured on up to {tables['geometry']['rows'].max():,} vectors a layer. "
            "The intrinsic dimension is TwoNN's (Facco et al. 2017), on distinct vectors and "
            f"without the largest tenth of the ratios. With {MIN_ROWS} or more documents or other "
            "groups, a vector's two neighbours come from two other groups. An estimate is withheld "
            "if a tenth of the vectors gives over twice as much, which is a sign of near twins. "
            "The effective rank is that of the centred "
            "vectors (Roy and Vetterli 2007). The mean cosine is over all pairs of vectors, which "
            f"are not centred. Intervals are from a jackknife over {JACKKNIFE_PARTS} parts of the "
            "rows. The highest and the lowest layer were tested against the others on the same "
            "parts, with Bonferroni's correction for all pairs of layers."
        )


def _chart(rows: pd.DataFrame) -> charts.Spec:
    """Draws a panel for each measure of one corpus and unit."""
    series = [f"{row.model} ({view_name(row.site, row.pooling)})" for row in rows.itertuples()]
    rows = rows.assign(series=series)
    legend = list(dict.fromkeys(series))
    panels = []
    for metric, curves in rows.groupby("metric", sort=False):
        panels.append(line_panel(capitalise_first(metric_name(metric)), curves, legend, metric))
    return charts.panels(panels)


PRESENTER = GeometryPresenter()
