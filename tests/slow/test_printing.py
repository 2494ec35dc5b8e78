"""A full report as Chromium prints it, read back from the PDF."""

import re

import pytest

from tests.browsing import (
    LAPTOP,
    hide,
    is_colour,
    print_to_pdf,
    printed_pixels,
    run,
    type_sizes,
    unfold,
    wait_until_drawn,
)
from tests.full_report import SECOND

pytestmark = pytest.mark.slow
A4_WIDTH = 595
MARGIN = 34
WORD = re.compile(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<')


def words_by_page(pdf):
    """Reads each word as its text and its box, in points."""
    pages = run("pdftotext", "-bbox", pdf, "-").split("<page ")[1:]
    return [[(text, *map(float, box)) for *box, text in WORD.findall(page)] for page in pages]


def colours_left_of(pdf, label, width):
    """Gives the pixels of a strip that ends where a word is first printed."""
    for number, words in enumerate(words_by_page(pdf), 1):
        for text, left, top, _, bottom in words:
            if text == label:
                line = printed_pixels(pdf, number)[round(top + bottom)]
                return line[round(2 * (left - width)) : round(2 * left)]
    raise AssertionError(f"{label} is not printed")


def test_every_column_and_chart_is_on_the_paper(visit, tmp_path):
    page = wait_until_drawn(visit(**LAPTOP))
    titles = " ".join(page.locator("table:not(.part) thead th").all_text_contents()).split()
    # This prints at once, before the charts that were folded away have been drawn.
    pdf = print_to_pdf(unfold(page), tmp_path)
    words = [word for page_words in words_by_page(pdf) for word in page_words]
    assert max(right for _, _, _, right, _ in words) < A4_WIDTH - MARGIN + 1
    printed = [text for text, *_ in words]
    for title in ("Used", "Significant", "Decodable", "Verdict", "worse", "Examples"):
        assert printed.count(title) >= titles.count(title) > 0
    assert min(type_sizes(pdf)) >= 6

    wait_until_drawn(page)
    axis_titles = page.locator(".role-axis-title text").all_text_contents()
    assert printed.count("layer") >= axis_titles.count("layer") > 30
    assert "folded," not in printed


def test_a_printout_has_its_colours_and_says_what_it_leaves_out(visit, tmp_path):
    page = wait_until_drawn(hide(visit(**LAPTOP), SECOND))
    findings = page.locator(".findings details:visible").first
    finding = findings.locator("li").first.text_content()
    findings.evaluate("findings => findings.open = false")
    page.locator("h2", has_text="Transfer").evaluate("title => title.scrollIntoView()")
    wait_until_drawn(page)
    open_parts = "[...document.querySelectorAll('details')].map(part => part.open)"
    were_open = page.evaluate(open_parts)
    place = page.evaluate("scrollY")
    pdf = print_to_pdf(page, tmp_path)
    assert wait_until_drawn(page).evaluate(open_parts) == were_open
    assert page.evaluate("scrollY") == pytest.approx(place, abs=3)

    text = " ".join(run("pdftotext", "-raw", pdf, "-").split())
    assert f"These models are hidden in this printout: {SECOND}." in text
    assert "Models:" not in text
    assert "Unfold all" not in text
    assert finding.replace(" ", "") in text.replace(" ", "")
    assert "The test split has only 48 rows." in text
    assert "(folded, so not printed)" in text

    overview_ramp = colours_left_of(pdf, "perfect", 70)
    assert is_colour(overview_ramp, "08306b").any()
    assert is_colour(overview_ramp, "6baed6").any()
    # A word of its own lets a key be found in the PDF.
    key = page.locator(".legend span:visible:has(i:not(.ramp))").first
    key.evaluate("key => key.lastChild.data = ' MarkedKey'")
    red, green, blue = map(
        int, re.findall(r"\d+", key.locator("i").evaluate("i => i.style.background"))
    )
    pixels = colours_left_of(print_to_pdf(page, tmp_path), "MarkedKey", 12)
    assert is_colour(pixels, f"{red:02x}{green:02x}{blue:02x}").any()
