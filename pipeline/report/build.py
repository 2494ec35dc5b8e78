"""Puts the report together from what each analysis's presenter gives, and writes its files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from pipeline.errors import warn
from pipeline.report import export, without_v8
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.files_section import files_section
from pipeline.report.glossary import Term
from pipeline.report.methods import methods_section
from pipeline.report.page import render_page
from pipeline.report.presenter import Presenter, publishable_tables
from pipeline.report.settings import ReportSettings
from pipeline.report.stored import CURVES, FIGURES, METRICS, PAGE, REPORT_FILES, SHOWN_TABLES
from pipeline.report.summary import Summary
from pipeline.report.table import Table
from pipeline.report.warnings_table import warnings_table
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.folder import remove_tree
from pipeline.store.layout import TABLES
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES, Tables
from pipeline.store.study_results import StudyResults

_STUDY_FILES = {"models": "The models.", "warnings": "Reasons to doubt a number."}
BlockType = TypeVar("BlockType", Figure, Table)


def build_report(
    study: StudyResults,
    scores_folder: Path,
    presenters: Sequence[Presenter],
    settings: ReportSettings,
    cache: Cache = NO_CACHE,
) -> Summary:
    """Writes the page, its tables and its figures in the current study, and returns its summary.

    Args:
        study: The results of every analysis.
        scores_folder: Where the tables of scores were written.
        presenters: One for each analysis.
        settings: The params under `report`.
        cache: Holds the figures that an earlier run has drawn.
    """
    scores = read_results(scores_folder, SCORES)
    tables = {name: scores.table(name) for name in scores.manifest.tables}
    tables = publishable_tables(study, tables, presenters)
    if not settings.examples:
        for presenter in presenters:
            tables |= presenter.without_examples(tables)

    sections = []
    vega_script = ""
    if without_v8.can_draw():
        vega_script = export.vega_bundle()
    else:
        warn(without_v8.NO_CHARTS)
        sections.append(Section("No charts", [without_v8.NO_CHARTS]))
        settings = settings.model_copy(update={"figures": ()})
    sections += _analysis_sections(study, tables, _in_page_order(presenters))
    sections.append(methods_section(study, tables, scores.manifest.draws, presenters))

    # An earlier report's files may be hard links into DVC's cache, and must not be overwritten.
    for output in (*REPORT_FILES, TABLES, FIGURES):
        remove_tree(output)
    whole_tables = _write_whole_tables(tables, sections, presenters)
    _write_shown_tables(sections)
    _write_figures(sections, settings.figures, cache)
    export.write_text(METRICS, json.dumps(scores.manifest.headlines, indent=1) + "\n")
    _write_dvc_curves(tables, presenters)

    sections.append(files_section(whole_tables, settings.paper))
    summary = summarise(study, tables, presenters)
    terms: list[Term] = []
    for presenter in presenters:
        terms += presenter.terms
    models = list(study.cards)
    page = render_page(
        settings, models, summary.is_generated, summary.findings, sections, terms, vega_script
    )
    export.write_text(PAGE, page)
    return summary


def summarise(study: StudyResults, tables: Tables, presenters: Sequence[Presenter]) -> Summary:
    """Gathers the findings and warnings, for the page and for the terminal alike."""
    findings: list[Finding] = []
    leading_headings = []
    for presenter in _in_page_order(presenters):
        presented = list(presenter.findings(study, tables))
        open_headings = [finding.heading for finding in presented if not finding.folded]
        leading_headings += open_headings[:1]
        findings += presented
    is_generated = any(source.generated for _, source in study.sources)
    return Summary(findings, tables["warnings"], is_generated, leading_headings)


def _in_page_order(presenters: Sequence[Presenter]) -> list[Presenter]:
    return sorted(presenters, key=lambda presenter: not presenter.leads)


def _analysis_sections(
    study: StudyResults, tables: Tables, presenters: Sequence[Presenter]
) -> list[Section]:
    """Gathers the opening sections, the tables of findings, and each analysis's own sections."""
    findings = Section("Findings")
    if len(tables["warnings"]):
        findings.blocks.append(warnings_table(tables["warnings"]))
    opening: list[Section] = []
    details: list[Section] = []
    for presenter in presenters:
        opening += presenter.opening_sections(study, tables)
        findings.blocks += presenter.finding_tables(study, tables)
        details += presenter.sections(study, tables)
    return [*opening, findings, *details]


def _blocks(sections: Sequence[Section], block_type: type[BlockType]) -> Iterator[BlockType]:
    """Goes through all the page's figures, or all its tables."""
    for section in sections:
        for block in section.leaves():
            if isinstance(block, block_type):
                yield block


def _write_whole_tables(
    tables: Tables, sections: Sequence[Section], presenters: Sequence[Presenter]
) -> list[Table]:
    """Writes the tables that docs/outputs.md describes, and returns them."""
    descriptions = dict(_STUDY_FILES)
    always_written = {"warnings"}
    for presenter in presenters:
        descriptions |= presenter.files
        always_written.update(presenter.always_written)
    written = []
    for name, description in descriptions.items():
        if len(tables[name]) or name in always_written:
            table = Table.of_scores(name, description, tables[name])
            export.write_table(TABLES / name, tables[name], table)
            written.append(table)
    for section in sections:
        for table in _blocks([section], Table):
            if table.documented_csv is not None:
                export.write_table(TABLES / table.name, table.documented_csv, table)
                # It is a copy, because the page's table may yet be numbered.
                written.append(replace(table, caption=_description(table, section)))
    return written


def _description(table: Table, section: Section) -> str:
    """Describes a table of the page for the list of files, where its section is out of sight."""
    if table.models:
        return table.caption
    return f"{section.title}. {table.caption.removesuffix('.')}."


def _write_shown_tables(sections: Sequence[Section]) -> None:
    """Writes each table of the page as it is shown. Those that share a name are numbered."""
    taken: set[str] = set()
    for table in _blocks(sections, Table):
        stem = table.name
        number = 1
        # On macOS and Windows, names that differ only in case are one file.
        while table.name.casefold() in taken:
            number += 1
            table.name = f"{stem}-{number}"
        taken.add(table.name.casefold())
        export.write_table(SHOWN_TABLES / table.name, table.numbers(), table)


def _write_figures(sections: Sequence[Section], formats: tuple[str, ...], cache: Cache) -> None:
    """Writes each figure that has a name, in each format."""
    FIGURES.mkdir(parents=True)
    for figure in _blocks(sections, Figure):
        if figure.name:
            export.write_figure(FIGURES, figure, formats, cache)
    if not any(FIGURES.iterdir()):
        # DVC would follow the findings with a warning that the folder is empty.
        (FIGURES / ".keep").touch()


def _write_dvc_curves(tables: Tables, presenters: Sequence[Presenter]) -> None:
    """Writes the curves that `dvc plots` draws."""
    parts = [presenter.dvc_curves(tables) for presenter in presenters]
    curves = pd.concat([part for part in parts if part is not None])
    export.write_text(CURVES, export.csv_text(curves))
