"""The page, as one file that works offline."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.glossary import Term, glossary_section
from pipeline.report.legends import Key, legend, without_legends
from pipeline.report.settings import ReportSettings

_HERE = Path(__file__).parent
# What a panel's axes take, beside its plot.
_MARGIN = 50


class Panel(NamedTuple):
    title: str
    models: list[str]
    legend: list[Key]
    packed: str


class Drawing(NamedTuple):
    legend: list[Key]
    panels: list[Panel]
    width: int
    """The least that a panel wants."""
    stacked: bool


def render_page(
    settings: ReportSettings,
    models: Sequence[str],
    generated: bool,
    findings: Sequence[Finding],
    sections: Sequence[Section],
    terms: Sequence[Term],
    vega: str,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "marked": _marked}
    drawings = {
        id(block): _drawing(block)
        for section in sections
        for block in section.leaves()
        if isinstance(block, Figure)
    }
    order = {heading: at for at, heading in enumerate(dict.fromkeys(f.heading for f in findings))}
    ordered = sorted(findings, key=lambda finding: order[finding.heading])

    def render(sections: Sequence[Section], scripts: Sequence[str]) -> str:
        return environment.get_template("page.html.jinja").render(
            title=settings.title,
            formats=settings.figures,
            generated=generated,
            models=models,
            findings=[list(group) for _, group in groupby(ordered, lambda own: own.heading)],
            sections=sections,
            drawing=lambda figure: drawings[id(figure)],
            scripts=[script.replace("</script", r"<\/script") for script in scripts],
        )

    shown = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", render(sections, []), flags=re.DOTALL)
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    return render([*sections, glossary_section(shown, terms)], [vega, script])


def _drawing(figure: Figure) -> Drawing:
    specs, apart = (
        charts.panels_of(figure.spec),
        "color" in figure.spec.get("resolve", {}).get("scale", {}),
    )
    panels = [
        Panel(
            spec.get("title", ""),
            spec.get("usermeta", {}).get("models", []),
            legend([spec]) if apart else [],
            _packed(spec),
        )
        for spec in specs
    ]
    widest = max((_width(spec) for spec in specs), default=0)
    return Drawing([] if apart else legend(specs), panels, widest, "concat" not in figure.spec)


def _width(spec: charts.Spec) -> int:
    if "facet" in spec:
        return int(spec["spec"]["width"] * len(spec["facet"]["row"]["sort"]) + 2 * _MARGIN)
    return int(max(spec["width"] + _MARGIN, spec.get("usermeta", {}).get("least", 0)))


def _packed(spec: charts.Spec) -> str:
    """Six large models' similarities would otherwise take tens of megabytes."""
    own = without_legends(spec) | {"config": charts.CONFIG}
    return base64.b64encode(zlib.compress(json.dumps(own, separators=(",", ":")).encode())).decode()


def _prose(text: str) -> Markup:
    """Our own sentences, in which params stand in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _marked(text: str) -> Markup:
    """Users' text, with the words that a label is about."""
    return Markup(re.sub("⟦([^⟦⟧]*)⟧", r"<mark>\1</mark>", str(escape(text))))
