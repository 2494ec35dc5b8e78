"""Puts the report together."""

import json
from pathlib import Path

import pandas as pd

from pipeline.analyses.finetuning.presentation.sections import tuning_findings, tuning_sections
from pipeline.analyses.probing.presentation.conditional_section import (
    conditional_findings,
    conditional_sections,
)
from pipeline.analyses.probing.presentation.data_section import data_sections
from pipeline.analyses.probing.presentation.finding_tables import model_tables, task_tables
from pipeline.analyses.probing.presentation.findings import probe_findings
from pipeline.analyses.probing.presentation.kinds_section import kinds_sections
from pipeline.analyses.probing.presentation.mlp_section import mlp_sections
from pipeline.analyses.probing.presentation.overview import overview_sections
from pipeline.analyses.probing.presentation.probe_sections import Series, probe_sections
from pipeline.analyses.similarity.presentation.sections import similarity_sections
from pipeline.analyses.surprisal.presentation.lens_section import lens_findings, lens_sections
from pipeline.analyses.surprisal.presentation.pairs_section import pair_findings, pair_sections
from pipeline.analyses.surprisal.presentation.surprisal_section import (
    surprisal_findings,
    surprisal_sections,
)
from pipeline.analyses.transfer.presentation.sections import transfer_findings, transfer_sections
from pipeline.analyses.usage.presentation.findings import usage_findings
from pipeline.analyses.usage.presentation.sections import usage_sections
from pipeline.errors import warn
from pipeline.report import export, without_v8
from pipeline.report.blocks import Figure, Finding, Section, Table
from pipeline.report.files_section import files_section
from pipeline.report.methods import methods_section
from pipeline.report.page import render_page
from pipeline.report.privacy import shown_tables
from pipeline.report.settings import ReportSettings
from pipeline.report.sites import sites_in_words
from pipeline.report.stored import CURVES, FIGURES, METRICS, PAGE, REPORT_FILES
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.folder import remove_tree
from pipeline.store.layout import TABLES
from pipeline.store.results import read_results
from pipeline.store.scores import MAIN_METRIC, SCORES, Tables
from pipeline.store.study_results import StudyResults

_ALWAYS_WRITTEN = ("probes", "similarity", "warnings")
_WARNINGS_OPEN = 12


def build_report(
    study: StudyResults,
    scores: Path,
    series: Series,
    settings: ReportSettings,
    kept: Cache = NO_CACHE,
) -> None:
    """Writes the page, its tables and its figures in the current study."""
    scored = read_results(scores, SCORES)
    stored = shown_tables(study, {name: scored.table(name) for name in scored.manifest.tables})
    if not settings.examples:
        stored["examples"] = stored["examples"][:0]
        stored["errors"] = stored["errors"].drop(columns="text", errors="ignore")
    tables = {name: sites_in_words(table) for name, table in stored.items()}
    del stored["finetune_quoted"]
    stored = {name: own for name, own in stored.items() if len(own) or name in _ALWAYS_WRITTEN}
    notices = []
    if not without_v8.can_draw():
        warn(without_v8.NO_CHARTS)
        notices.append(Section("No charts", [without_v8.NO_CHARTS]))
        settings = settings.model_copy(update={"figures": ()})
    sections = [
        *notices,
        *_sections(study, tables, series),
        methods_section(study, tables, scored.manifest.draws),
    ]
    written = {name: Table(name, "", table) for name, table in stored.items()}
    for block in (block for section in sections for block in section.leaves()):
        if isinstance(block, Table) and block.name not in tables:
            written[block.name] = block
    sections.append(files_section(written.values(), settings.paper))
    # An earlier report's files may be hard links into DVC's cache.
    for output in (*REPORT_FILES, TABLES, FIGURES):
        remove_tree(output)
    FIGURES.mkdir(parents=True)
    for table in written.values():
        export.write_table(TABLES, table)
    for block in (block for section in sections for block in section.leaves()):
        if isinstance(block, Figure) and block.name:
            export.write_figure(FIGURES, block, settings.figures, kept)
    export.write_text(METRICS, json.dumps(scored.manifest.headlines, indent=1) + "\n")
    export.write_text(CURVES, export.csv_text(_dvc_curves(tables["probes"])))
    generated = any(source.generated for _, source in study.sources())
    models, found = list(study.cards()), _findings(study, tables)
    vega = export.vega_bundle(kept) if without_v8.can_draw() else ""
    page = render_page(settings, models, generated, found, sections, vega)
    export.write_text(PAGE, page)


def _findings(study: StudyResults, tables: Tables) -> list[Finding]:
    return [
        *tuning_findings(tables["finetune_quoted"], tables["finetune_comparisons"]),
        *usage_findings(tables),
        *probe_findings(study, tables),
        *conditional_findings(tables["conditional"]),
        *transfer_findings(tables["transfer"], set(study.added_probes())),
        *surprisal_findings(tables),
        *pair_findings(tables),
        *lens_findings(tables["lens"]),
    ]


def _sections(study: StudyResults, tables: Tables, series: Series) -> list[Section]:
    findings = Section("Findings", blocks=[*task_tables(study, tables), *model_tables(tables)])
    if count := len(warnings := tables["warnings"]):
        caption = "1 warning" if count == 1 else f"{count} warnings"
        shown = warnings[["message", "task", "model", "corpus", "kind"]]
        findings.blocks.insert(0, Table("warnings", caption, shown, folded=count > _WARNINGS_OPEN))
    return [
        *overview_sections(study, tables),
        findings,
        *tuning_sections(study, tables),
        *usage_sections(tables),
        *probe_sections(study, tables, series),
        *data_sections(study, tables),
        *transfer_sections(tables["transfer"], set(study.added_probes())),
        *mlp_sections(study, tables),
        *kinds_sections(study, tables),
        *conditional_sections(tables["conditional"]),
        *similarity_sections(study, tables["similarity"]),
        *surprisal_sections(tables),
        *pair_sections(tables),
        *lens_sections(tables),
    ]


def _dvc_curves(probes: pd.DataFrame) -> pd.DataFrame:
    scores = probes[probes["metric"].isin(MAIN_METRIC.values()) & (probes["condition"] == "task")]
    return pd.DataFrame(
        {
            "task": scores["corpus"] + ": " + scores["task"],
            "curve": scores["model"] + " " + scores["pooling"] + " " + scores["probe"],
            "layer": scores["layer"],
            "value": scores["value"].astype(float),
        }
    )
