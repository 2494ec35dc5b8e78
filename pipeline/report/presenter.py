"""What the report asks of an analysis. The report itself knows none of them by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd

from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.paper.line_figure import CaptionedFigure
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import TableContent
from pipeline.report.table import Table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

PaperFigure = Callable[[Selection], CaptionedFigure]
PaperTable = Callable[[Selection], TableContent]


class Presenter(ABC):
    """Shows the scores of one analysis. It computes no statistic.

    Every method is given the whole study and all its tables, and is called even if the study does
    not use the analysis. Its own tables are then empty, and it should give nothing.
    """

    leads = False
    """Whether it comes before the others, because a study that uses it is mostly about it."""
    files: Mapping[str, str] = {}
    """The tables of scores that are written as CSV and LaTeX, each with a line on what it holds."""
    always_written: Sequence[str] = ()
    """Those of `files` that are written even when they have no row."""
    terms: Sequence[Term] = ()
    """Its entries for the glossary."""
    paper_figures: Mapping[str, PaperFigure] = {}
    """What `figure:` may name in an entry of `report.paper`."""
    paper_tables: Mapping[str, PaperTable] = {}
    """What `table:` may name there."""

    @abstractmethod
    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        """Gives a replacement for each table, or for `warnings`, in which it quotes the corpus.

        A private study pushes its report, so every analysis must answer this. One that never
        quotes the corpus returns `{}`.
        """

    def without_examples(self, tables: Tables) -> Tables:
        """Gives a replacement for each table that `report.examples: false` cuts down."""
        return {}

    def opening_sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        """Gives what stands above the findings, on the page's first screen."""
        return ()

    @abstractmethod
    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        """States in sentences what was found. Researchers publish these."""

    def finding_tables(self, study: StudyResults, tables: Tables) -> Iterable[Table]:
        """Gives the tables that stand right below the findings."""
        return ()

    @abstractmethod
    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        """Gives its sections of the page, with their figures and tables."""

    @abstractmethod
    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        """Writes its paragraphs of the methods. `draws` is the size of each bootstrap."""

    def dvc_curves(self, tables: Tables) -> pd.DataFrame | None:
        """Gives its rows of curves.csv, for `dvc plots`: `task`, `curve`, `layer` and `value`."""
        return None


def publishable_tables(
    study: StudyResults, tables: Tables, presenters: Sequence[Presenter]
) -> Tables:
    """Gives the scores as they may be shown: in a private study, without any of its text."""
    if study.private:
        for presenter in presenters:
            tables = tables | presenter.for_private_study(study, tables)
    return tables


def paper_figures(presenters: Sequence[Presenter]) -> dict[str, PaperFigure]:
    """Gathers every analysis's paper figures by name."""
    figures: dict[str, PaperFigure] = {}
    for presenter in presenters:
        figures |= presenter.paper_figures
    return figures


def paper_tables(presenters: Sequence[Presenter]) -> dict[str, PaperTable]:
    """Gathers every analysis's paper tables by name."""
    tables: dict[str, PaperTable] = {}
    for presenter in presenters:
        tables |= presenter.paper_tables
    return tables
