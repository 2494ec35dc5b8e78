"""Renders the page as one HTML file that works offline.

The template page.html.jinja lays out the text and tables. Each panel of a figure goes in as a
compressed Vega-Lite spec, which the scripts in web/ draw in the reader's browser. Each table's CSV
and LaTeX go in too, so that it can be downloaded from a page that was sent alone.
"""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.export import csv_passages
from pipeline.report.glossary import Term, glossary_section
from pipeline.report.latex_table import latex_passages
from pipeline.report.legends import LegendEntry, legend, without_legends
from pipeline.report.live_text import LiveText
from pipeline.report.settings import ReportSettings
from pipeline.report.table import Table
from pipeline.report.transcript import Transcript
from pipeline.store.conversation import LINE_START, speaker_of

_FOLDER = Path(__file__).parent
# The last uses all the others, and none of those does anything until it is called.
_SCRIPTS = "elements filter place tooltips charts tables downloads printing start".split()
# The pixels that a panel's axes take beside its plot.
_AXIS_WIDTH = 50
_MARKUP = re.compile(r"<(script|style).*?</\1>|<[^>]*>", re.DOTALL)


class Panel(NamedTuple):
    """What the template needs of one panel."""

    title: str
    models: list[str]
    legend: list[LegendEntry]
    packed_spec: str


class FigureLayout(NamedTuple):
    """What the template needs of one figure."""

    legend: list[LegendEntry]
    panels: list[Panel]
    panel_width: int
    """The pixels that the widest panel needs."""
    is_stacked: bool
    """Whether the panels stand one below another, and not in a grid."""
    is_square: bool
    """Whether the panels are square heatmaps, which may shrink to share a row on paper."""


def render_page(
    settings: ReportSettings,
    models: Sequence[str],
    is_generated: bool,
    findings: Sequence[Finding],
    sections: Sequence[Section],
    terms: Sequence[Term],
    vega_script: str,
) -> str:
    """Renders the page, and ends it with a glossary of the terms that it uses.

    Args:
        settings: The params under `report`.
        models: Those that the filter offers to hide.
        is_generated: Whether to warn that the study uses the generated sample corpus.
        findings: They open the section that is titled "Findings".
        sections: All but the glossary.
        terms: The analyses' entries for the glossary.
        vega_script: The JavaScript of Vega, Vega-Lite and vega-embed.
    """
    layouts = {}
    table_files = {}
    for section in sections:
        for block in section.leaves():
            if isinstance(block, Figure):
                layouts[id(block)] = _lay_out(block)
            elif isinstance(block, Table):
                table_files[id(block)] = _pack_files(block)
    findings_by_heading: dict[str, list[Finding]] = {}
    for finding in findings:
        findings_by_heading.setdefault(finding.heading, []).append(finding)
    context = {
        "title": settings.title,
        "formats": settings.figures,
        "is_generated": is_generated,
        "models": models,
        "findings_by_heading": findings_by_heading,
        "layout_of": lambda figure: layouts[id(figure)],
        "files_of": lambda table: table_files[id(table)],
    }
    template = _load_template("page.html.jinja")

    # The glossary depends on the page's text, so the page is first rendered without it.
    draft = template.render(context, sections=sections, vega_script="", page_script="")
    glossary = glossary_section(_MARKUP.sub(" ", draft), terms)
    scripts = [(_FOLDER / "web" / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS]
    return template.render(
        context,
        sections=[*sections, glossary],
        # Even inside a JavaScript string, "</script" would end the element.
        vega_script=vega_script.replace("</script", r"<\/script"),
        page_script="\n".join(scripts),
    )


def render_transcripts(title: str, paragraphs: Sequence[str], texts: Sequence[Transcript]) -> str:
    """Renders a page that has nothing but some paragraphs and transcripts."""
    template = _load_template("transcripts_page.html.jinja")
    return template.render(title=title, paragraphs=paragraphs, transcripts=texts)


def _load_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _render_prose,
        "live": _render_live,
        "marked": _render_users_text,
    }
    return environment.get_template(name)


def _lay_out(figure: Figure) -> FigureLayout:
    """Splits a figure into panels, with one legend for all or one for each."""
    specs = charts.split_panels(figure.spec)
    has_panel_legends = "color" in figure.spec.get("resolve", {}).get("scale", {})
    panels = []
    for spec in specs:
        models = spec.get("usermeta", {}).get("models", [])
        panel_legend = legend([spec]) if has_panel_legends else []
        panels.append(Panel(spec.get("title", ""), models, panel_legend, _pack_spec(spec)))
    return FigureLayout(
        legend=[] if has_panel_legends else legend(specs),
        panels=panels,
        panel_width=max((_needed_width(spec) for spec in specs), default=0),
        is_stacked="concat" not in figure.spec,
        is_square=all("facet" in spec for spec in specs),
    )


def _needed_width(panel: charts.Spec) -> int:
    """Gives the pixels that a panel needs, with its axes."""
    if "facet" in panel:
        block_count = len(panel["facet"]["row"]["sort"])
        return int(panel["spec"]["width"] * block_count + 2 * _AXIS_WIDTH)
    smallest_width = panel.get("usermeta", {}).get("least", 0)
    return int(max(panel["width"] + _AXIS_WIDTH, smallest_width))


def _pack_spec(panel: charts.Spec) -> str:
    return _pack(without_legends(panel) | {"config": charts.CONFIG})


def _pack_files(table: Table) -> str:
    files = {"csv": csv_passages(table), "tex": latex_passages(table)}
    return _pack({"name": table.name, "files": files})


def _pack(content: object) -> str:
    """Compresses data for the scripts. As JSON, large models' heatmaps take tens of megabytes."""
    compressed = zlib.compress(json.dumps(content, separators=(",", ":")).encode())
    return base64.b64encode(compressed).decode()


def _render_live(text: str) -> Markup:
    """Escapes a text. If its numbers follow the model filter, it gets the parts for that."""
    if isinstance(text, LiveText):
        return Markup('<span data-parts="{}">{}</span>').format(text.parts_as_json(), text)
    return escape(text)


def _render_prose(text: str) -> Markup:
    """Escapes one of our own sentences, and sets what stands in backticks as code."""
    if isinstance(text, LiveText):
        return _render_live(text)
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _render_users_text(text: str) -> Markup:
    """Escapes users' text, gives each turn a line, and highlights a label's words in ⟦ ⟧."""

    def speaker(line: re.Match[str]) -> str:
        return f"{'<br>' if line.start() else ''}<b>{speaker_of(line)}</b> "

    in_turns = LINE_START.sub(speaker, str(escape(text)))
    return Markup(re.sub("⟦([^⟦⟧]*)⟧", r"<mark>\1</mark>", in_turns))
