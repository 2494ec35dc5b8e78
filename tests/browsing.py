"""What the tests that open a report in Chromium, print it or compile its LaTeX have in common."""

import re
import shutil
import subprocess

import numpy as np
import pytest

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def wait_until_drawn(page):
    # After two frames, the page has begun whatever drawing the last action calls for.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    return page


def unfold(page):
    page.get_by_role("button", name="Unfold all").click()
    return page


def without_charts(page):
    """Spares a test of the tables the seconds that drawing takes."""
    page.add_style_tag(content=".panel { display: contents } .chart { display: none }")
    return page


def hide(page, model):
    page.uncheck(f"#filter input[value={model}]")
    return page


def run(program, *arguments, folder=None):
    """Returns what a program prints, or skips the test if it is not installed."""
    if not shutil.which(program):
        pytest.skip(f"needs {program} on PATH")
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, errors="replace", cwd=folder
    )
    assert not done.returncode, done.stdout[-2000:]
    return done.stdout


def print_to_pdf(page, folder):
    """Prints as a browser does by default, which is without background graphics."""
    page.pdf(path=folder / "printed.pdf", format="A4", print_background=False)
    return folder / "printed.pdf"


def printed_pixels(pdf, number):
    """Renders a page of a PDF as (height, width, 3), with two pixels to a point."""
    run("pdftoppm", "-r", "144", "-f", str(number), "-singlefile", pdf, pdf.with_suffix(""))
    _, size, _, pixels = pdf.with_suffix(".ppm").read_bytes().split(b"\n", 3)
    width, height = map(int, size.split())
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3).astype(int)


def is_colour(pixels, colour):
    """Marks the pixels that are near a colour, which is given as in "08306b"."""
    return abs(pixels - list(bytes.fromhex(colour))).max(axis=-1) < 25


def type_sizes(pdf):
    """Lists the sizes, in points, at which a PDF sets words."""
    xml = run("pdftohtml", "-xml", "-stdout", "-i", "-zoom", "1", pdf)
    # A bitmap font, as LaTeX may take for a symbol, states no size. A lone digit may be a power.
    fonts_of_words = set(re.findall(r'font="(\d+)">(?:<b>)?(?:[^\W\d]|\d[\d.])', xml))
    sizes = re.findall(r'<fontspec id="(\d+)" size="(\d+)"', xml)
    return [int(size) for font, size in sizes if font in fonts_of_words]


def compile_in_article(paths, folder, options="10pt"):
    """Compiles tables in LaTeX's default portrait page, where all must fit. Returns the PDF."""
    inputs = "\n\n".join(rf"Text.\par\input{{{path}}}" for path in paths)
    (folder / "article.ltx").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,longtable}}"
        rf"\pagestyle{{empty}}\begin{{document}}{inputs}\end{{document}}"
    )
    log = run(
        "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "article.ltx", folder=folder
    )
    assert not re.findall(r"Overfull.*", log)
    return folder / "article.pdf"
