"""Reads a report's page as a reader meets it: its words, its tables and its charts."""

import base64
import html
import json
import re
import zlib
from pathlib import Path

import pandas as pd


def words_of(page):
    """The text without its markup. Code keeps its backticks."""
    page = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    page = re.sub(r"</?code>", "`", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def section_of(page, title):
    """The markup below the section's heading."""
    return page.partition(f">{title}</h2>")[2].partition("</section>")[0]


def panels_of(markup):
    """The Vega-Lite spec of each panel."""
    packed = re.findall(r'<script type="application/octet-stream">(.*?)</script>', markup)
    return [json.loads(zlib.decompress(base64.b64decode(spec))) for spec in packed]


def figure_of(page, name):
    """The markup of the figure with this name."""
    return page.partition(f' id="{name}"')[2].partition("</figure>")[0]


def y_domains(panels):
    """The y scale's domain in each panel of lines."""
    return [panel["layer"][0]["encoding"]["y"]["scale"]["domain"] for panel in panels]


def end_labels(panel):
    """What stands under the left and the right end of a panel's axis of strengths."""
    return [layer["data"]["values"][0]["label"] for layer in panel["layer"][-2:]]


def shown_table(name):
    """The download that stands beside a table of the page."""
    return pd.read_csv(Path("reports/generated/tables/shown") / f"{name}.csv", dtype=str)
