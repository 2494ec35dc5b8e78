"""Draws with Vega where V8, the JavaScript engine inside vl-convert, cannot start.

V8 reserves 64 GiB of address space, and ends the process if `ulimit -v` forbids that. No flag turns
the reservation off. QuickJS reserves nothing, so it runs the same Vega code instead, more slowly.
vl-convert's conversions from SVG need no V8, and work under any such limit.
"""

import json
import mmap
import re
import sys
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import quickjs
import vl_convert

from pipeline.errors import InputError
from pipeline.report.charts import Spec

NO_CHARTS = (
    "No chart can be drawn, because Layerscope was both installed and run under `ulimit -v`. "
    "Install it again without that limit, or from a wheel that was built without it. Then run "
    "`dvc repro --force --single-item report`."
)
# V8's reservation, and room for the rest of the report to grow.
_V8_ADDRESS_SPACE = 80 * 2**30
_DOT_WIDTH = 2**-10
_PAGE_WIDTH = re.compile(rb"/MediaBox ?\[0 0 ([\d.]+)")


@cache
def can_start_v8() -> bool:
    """Whether this process may reserve the address space that V8 needs.

    The first answer holds, because a V8 that has started keeps its space.
    """
    if sys.platform == "win32":
        return True
    try:
        # Pages that allow no access take addresses but no memory.
        mmap.mmap(-1, _V8_ADDRESS_SPACE, flags=mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        return False
    return True


def can_draw() -> bool:
    """Whether either engine can draw charts in this process."""
    return can_start_v8() or _bundle_file() is not None


def stored_bundle() -> str:
    """Reads the Vega script that was stored at installation, since assembling it needs V8."""
    file = _bundle_file()
    if file is None:
        raise InputError(NO_CHARTS)
    return file.read_text(encoding="utf-8")


def _bundle_file() -> Path | None:
    """Finds the script that hatch_build.py stores, unless the limit held at installation too."""
    package = find_spec("layerscope")
    if package is None or not package.origin:
        return None
    file = Path(package.origin).with_name("vega_bundle.js")
    return file if file.exists() else None


def vegalite_to_svg(spec: Spec) -> str:
    """Draws the same SVG as vl-convert's function of this name.

    Args:
        spec: A Vega-Lite chart that holds its own data. QuickJS reaches no file and no network.
    """
    engine = _engine()
    finished_svg = engine.get("startDrawing")(json.dumps(spec))
    # Vega draws through promises, which advance only when the engine is told to run them.
    while engine.execute_pending_job():
        pass
    return str(json.loads(finished_svg()))


@cache
def _engine() -> quickjs.Context:
    """Starts QuickJS, and loads Vega into it."""
    engine = quickjs.Context()
    engine.add_callable("measureText", _measure_text)
    engine.eval(Path(__file__).with_suffix(".js").read_text(encoding="utf-8"))
    engine.eval(stored_bundle())
    return engine


@cache
def _measure_text(text_json: str, font_json: str) -> float:
    """Measures the width of a text in pixels, as vl-convert would for Vega.

    vl-convert offers no call for this. But it fits an SVG that has no size to its content, so the
    PDF of a lone text is as wide as that text.

    Args:
        text_json: One line, as a JSON string.
        font_json: SVG's font attributes, as a JSON object.
    """
    text = json.loads(text_json)
    font = json.loads(font_json)
    attributes = [f'{name}="{escape(str(value))}"' for name, value in font.items()]
    element = f'<text y="50" {" ".join(attributes)}>{escape(text)}</text>'
    # The dot gives the page a width even if the text draws nothing.
    dot = f'<rect width="{_DOT_WIDTH}" height="1"/>'
    pdf = vl_convert.svg_to_pdf(f'<svg xmlns="http://www.w3.org/2000/svg">{dot}{element}</svg>')
    page_width = _PAGE_WIDTH.search(pdf)
    assert page_width
    # The PDF prints a 32-bit number, whose exact value vl-convert would give to Vega.
    width = float(np.float32(float(page_width[1])))
    return width if width > _DOT_WIDTH else 0.0
