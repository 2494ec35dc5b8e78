"""Puts the report together."""

import json
from pathlib import Path

import jinja2
import pandas as pd

from pipeline.report import charts, export
from pipeline.report.blocks import Figure, Section, Table
from pipeline.report.conditional_section import conditional_findings, conditional_sections
from pipeline.report.findings import findings
from pipeline.report.kinds_section import kinds_sections
from pipeline.report.lens_section import lens_findings, lens_sections
from pipeline.report.methods import methods_section
from pipeline.report.mlp_section import mlp_sections
from pipeline.report.pairs_section import pair_findings, pair_sections
from pipeline.report.probe_sections import Series, probe_sections
from pipeline.report.settings import ReportSettings
from pipeline.report.similarity_section import similarity_sections
from pipeline.report.surprisal_section import surprisal_findings, surprisal_sections
from pipeline.report.transfer_section import transfer_findings, transfer_sections
from pipeline.report.tuning_section import tuning_findings, tuning_sections
from pipeline.report.usage_findings import usage_findings
from pipeline.report.usage_section import usage_sections
from pipeline.scoring.results import StudyResults
from pipeline.scoring.sites import sites_in_words
from pipeline.scoring.stored import MAIN_METRIC, SCORES
from pipeline.store.kept import NOTHING_KEPT, Kept
from pipeline.store.results import read_results

_ALWAYS_WRITTEN = ("probes", "similarity", "warnings")


def build_report(
    study: StudyResults,
    scores: Path,
    series: Series,
    settings: ReportSettings,
    folder: Path,
    kept: Kept = NOTHING_KEPT,
) -> None:
    scored = read_results(scores, SCORES)
    stored = {name: scored.table(name) for name in scored.manifest.tables}
    quoted = stored.pop("finetune_quoted")
    tables = {name: sites_in_words(table) for name, table in stored.items()}
    found = tuning_findings(quoted, tables["finetune_comparisons"])
    found |= usage_findings(study, tables)
    found |= findings(study, tables) | conditional_findings(tables["conditional"])
    added = set(study.added_probes())
    found |= transfer_findings(tables["transfer"], added) | surprisal_findings(tables)
    found |= pair_findings(tables) | lens_findings(tables["lens"])
    sections = [
        *tuning_sections(study, tables),
        *usage_sections(tables),
        *probe_sections(study, tables, series),
        *transfer_sections(tables["transfer"], added),
        *mlp_sections(study, tables),
        *kinds_sections(study, tables),
        *conditional_sections(tables["conditional"]),
        *similarity_sections(study, tables["similarity"]),
        *surprisal_sections(tables),
        *pair_sections(tables),
        *lens_sections(tables),
        methods_section(study, tables, scored.manifest.draws),
    ]
    for name, table in stored.items():
        if len(table) or name in _ALWAYS_WRITTEN:
            export.write_table(folder / "tables", Table(name, "", table))
    (folder / "figures").mkdir(exist_ok=True)
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Figure):
            block.spec = charts.finished(block.spec)
            export.write_figure(folder / "figures", block, settings.figures, kept)
        elif block.name not in tables:
            export.write_table(folder / "tables", block)
    export.write_text(
        folder / "metrics.json", json.dumps(scored.manifest.headlines, indent=1) + "\n"
    )
    export.write_text(folder / "curves.csv", export.csv_text(_dvc_curves(tables["probes"])))
    export.write_text(
        folder / "index.html",
        _page(study, settings, found, tables["warnings"], sections, export.vega_bundle(kept)),
    )


def _dvc_curves(probes: pd.DataFrame) -> pd.DataFrame:
    scores = probes[probes["metric"].isin(MAIN_METRIC.values()) & (probes["condition"] == "task")]
    return pd.DataFrame(
        {
            "task": scores["corpus"] + ": " + scores["task"],
            "curve": scores["model"] + " " + scores["pooling"] + " " + scores["probe"],
            "layer": scores["layer"],
            "value": scores["value"].astype(float).round(4),
        }
    )


def _page(
    study: StudyResults,
    settings: ReportSettings,
    found: dict[str, list[str]],
    warnings: pd.DataFrame,
    sections: list[Section],
    bundle: str,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    counted = "1 warning" if len(warnings) == 1 else f"{len(warnings)} warnings"
    return environment.get_template("page.html.jinja").render(
        title=settings.title,
        formats=settings.figures,
        generated=any(source.generated for _, source in study.sources()),
        models=list(study.cards()),
        findings=found,
        warnings=Table("warnings", counted, warnings, folded=len(warnings) > 12),
        sections=sections,
        vega=bundle.replace("</script", r"<\/script"),
    )
