"""Writes the files beside the page: tables as CSV and LaTeX, and figures as SVG, PDF or PNG.

Users' text must stay text in each. So a CSV holds no formula, and an SVG no character that XML
forbids.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import vl_convert

from pipeline.report import without_v8
from pipeline.report.blocks import Figure
from pipeline.report.charts import CONFIG, Spec
from pipeline.report.latex_table import latex_passages
from pipeline.report.table import Passage, Table
from pipeline.store.cache import Arrays, Cache
from pipeline.store.layout import user_cache

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Labels and words are text even where they are signed numbers or a bare sign. Neither is a formula.
_HARMLESS = re.compile(r"[+-](([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)?")
# SVG is XML, which cannot hold these. vl-convert ends the process when it meets one.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Python's writer quotes only the line breaks that its rows end in, and a bare carriage return would
# start a new row for any reader. The character between the two is one that no text holds.
_ROW_END = "\r\ufdd4\n"
_VL_CONVERT_VERSION = version("vl-convert-python")
_FROM_SVG: dict[str, Callable[[str], bytes]] = {
    "svg": str.encode,
    "pdf": vl_convert.svg_to_pdf,
    "png": partial(vl_convert.svg_to_png, scale=2),
}


def write_text(path: Path, text: str) -> None:
    """Writes the same bytes on every platform, and makes the folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def csv_text(table: pd.DataFrame) -> str:
    """Writes a table as CSV, with eight significant digits and a header of one line."""
    return "".join(_csv_rows(table))


def csv_passages(table: Table) -> list[Passage]:
    """Writes the CSV of a table as the page shows it, with a passage for each row."""
    row_models = table.row_models or [()] * len(table.cells)
    rows = _csv_rows(table.numbers())
    return [Passage(*passage) for passage in zip([(), *row_models], rows, strict=True)]


def _csv_rows(table: pd.DataFrame) -> list[str]:
    """Writes the header and then each row. A row with a quoted text may take several lines."""
    safe_table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        safe_table[name] = table[name].astype(object).map(_without_formula)
    titles = []
    for name in table.columns:
        title = " ".join(filter(None, name)) if isinstance(name, tuple) else name
        titles.append(_without_formula(title))
    safe_table.columns = titles
    text = safe_table.to_csv(index=False, float_format="%.8g", lineterminator=_ROW_END)
    return [f"{row}\n" for row in text.split(_ROW_END)[:-1]]


def _without_formula(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_table(stem: Path, numbers: pd.DataFrame, table: Table) -> None:
    """Writes `numbers` as a CSV file and `table` as a LaTeX file, both named after `stem`."""
    write_text(stem.with_name(f"{stem.name}.csv"), csv_text(numbers))
    latex = "".join(passage.text for passage in latex_passages(table))
    write_text(stem.with_name(f"{stem.name}.tex"), latex)


def svg_text(text: str) -> str:
    """Spells out each character that SVG cannot hold, so that labels which differ stay apart."""
    return _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _with_svg_text(part: Any) -> Any:
    """Copies a spec, or a part of one, and applies `svg_text` to each string value."""
    if isinstance(part, str):
        return svg_text(part)
    if isinstance(part, dict):
        return {key: _with_svg_text(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_with_svg_text(item) for item in part]
    return part


def draw_svg(spec: Spec) -> str:
    """Draws a Vega-Lite chart, which must hold its own data."""
    spec = _with_svg_text(spec)
    if not without_v8.can_start_v8():
        return without_v8.vegalite_to_svg(spec)
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def write_figure(folder: Path, figure: Figure, formats: tuple[str, ...], cache: Cache) -> None:
    """Writes a figure in each format. It is drawn only if no earlier run drew the same."""
    if not formats:
        return

    spec = figure.spec | {"config": CONFIG, "background": "white"}

    def draw() -> Arrays:
        svg = draw_svg(spec)
        return {suffix: np.frombuffer(_FROM_SVG[suffix](svg), np.uint8) for suffix in formats}

    entry = cache.under(_VL_CONVERT_VERSION, json.dumps(spec), sorted(formats))
    for suffix, content in entry.get(draw, "figures").items():
        (folder / f"{figure.name}.{suffix}").write_bytes(content.tobytes())


def vega_bundle() -> str:
    """Gives the script that draws the page's charts.

    It takes seconds to make and depends on no study, so it lies in the user's cache.
    """
    if not without_v8.can_start_v8():
        return without_v8.stored_bundle()
    entry = Cache(user_cache() / "vega").under(_VL_CONVERT_VERSION)
    arrays = entry.read()
    if not arrays:
        # Its argument `snippet` is optional, though the type stub says otherwise.
        script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
        arrays = {"script": np.frombuffer(script.encode(), np.uint8)}
        entry.write(arrays)
    return arrays["script"].tobytes().decode()
