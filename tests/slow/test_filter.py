"""The filter that hides models, on a full report."""

import pandas as pd
import pytest

from tests.browsing import LAPTOP, PHONE, hide, unfold, wait_until_drawn, without_charts
from tests.full_report import FIRST, SECOND

pytestmark = pytest.mark.slow
TOP = "element => element.getBoundingClientRect().top"


def test_back_keeps_a_filter_that_was_set_after_a_jump(visit):
    page = without_charts(visit())
    page.click("nav a:has-text('Transfer')")
    hide(page, SECOND)
    for step in (page.go_back, page.go_forward, page.reload):
        step()
        page.wait_for_function(f"location.search === '?hide={SECOND}'", timeout=5000)
        assert not page.is_checked(f"#filter input[value={SECOND}]")
        assert SECOND not in page.inner_text(".findings")


def test_filtering_does_not_move_what_is_being_read(visit):
    page = visit(**LAPTOP)
    # Browsers differ in whether they hold the reader's place by themselves.
    page.add_style_tag(content="* { overflow-anchor: none }")
    wait_until_drawn(page)
    box = page.locator(f"#filter input[value={SECOND}]")
    # The second model's rows and charts lie above each of these. The last is at the page's end.
    places = [
        page.locator(f".table[open] tr[data-models={FIRST}]:has-text('points')").first,
        page.locator("figcaption", has_text="Layer against layer").first,
        page.locator("h2", has_text="What was run"),
        page.locator("h2", has_text="Terms"),
    ]
    for place in places:
        place.evaluate("element => element.scrollIntoView()")
        before = place.evaluate(TOP)
        scroll_before = page.evaluate("scrollY")
        box.dispatch_event("click")
        assert place.evaluate(TOP) == pytest.approx(before, abs=2)
        wait_until_drawn(page)
        assert place.evaluate(TOP) == pytest.approx(before, abs=2)
        assert abs(page.evaluate("scrollY") - scroll_before) > 50


def test_nothing_names_or_counts_a_hidden_model(visit, report):
    page = unfold(visit())
    warnings = pd.read_csv(report / "generated/tables/warnings.csv")
    count = page.locator(".table:has(a[href$='warnings.csv']) summary")
    assert count.inner_text().startswith(f"{len(warnings)} warnings")
    assert page.is_visible("h2:text-is('Steering')")

    wait_until_drawn(hide(page, SECOND))
    remaining = (warnings["model"] != SECOND).sum()
    assert 1 < remaining < len(warnings)
    assert count.inner_text().startswith(f"{remaining} warnings")
    # Only the second model was steered.
    assert page.is_hidden("h2:text-is('Steering')")
    assert page.is_hidden("nav a:text-is('Steering')")
    for section in page.locator("section:visible").all():
        text = section.inner_text()
        if text.startswith("What was run"):
            assert f"the whole study, with the hidden models: {SECOND}." in text
        else:
            assert SECOND not in text


def test_the_bar_leads_to_a_section_from_anywhere_and_does_not_cover_its_title(visit):
    page = hide(without_charts(visit(**PHONE)), SECOND)
    assert page.locator("#sections option:text-is('Steering')").get_attribute("hidden") == ""
    for title in ("Geometry", "Transfer"):
        page.select_option("#sections", label=title)
        bar = page.locator("#bar").bounding_box()
        assert bar["y"] == 0
        assert 0 < page.locator(f"h2:text-is('{title}')").evaluate(TOP) - bar["height"] < 20
