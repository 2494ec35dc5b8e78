"""Every table of a full report, on a laptop and on a phone."""

import pytest

from tests.browsing import LAPTOP, PHONE, unfold, without_charts

pytestmark = pytest.mark.slow
# Scrolls a table to its right end, and gives the titles of the cells in sight in its last row.
TITLES_IN_SIGHT = """box => {
    const titles = [];
    for (const table of [...box.querySelectorAll("table")].filter(table => table.offsetWidth)) {
        const row = table.tBodies[0].lastElementChild;
        row.scrollIntoView({ block: "center" });
        box.scrollLeft = box.scrollWidth;
        for (const [column, cell] of [...row.cells].entries()) {
            const { left, right, top } = cell.getBoundingClientRect();
            const cellAt = x => document.elementFromPoint(x, top + 3)?.closest("td");
            if (cellAt(left + 2) === cell && cellAt(right - 2) === cell) {
                titles.push(table.tHead.lastElementChild.cells[column].textContent);
            }
        }
    }
    return titles;
}"""


def tables_by_name(page):
    for table in page.locator(".table").all():
        name = table.locator("a").first.get_attribute("href").rpartition("/")[2]
        yield name.removesuffix(".csv"), table


def titles_of(table):
    return table.locator("table:not(.part) thead tr:last-child th").all_text_contents()


def test_every_column_is_in_sight_on_a_laptop(visit):
    page = unfold(without_charts(visit(**LAPTOP)))
    for name, table in tables_by_name(page):
        in_sight = table.locator(".scroll").evaluate(TITLES_IN_SIGHT)
        assert set(in_sight) == set(titles_of(table)), name
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_the_rows_names_stay_in_sight_on_a_phone(visit):
    page = unfold(without_charts(visit(**PHONE)))
    names = {}
    for name, table in tables_by_name(page):
        in_sight = table.locator(".scroll").evaluate(TITLES_IN_SIGHT)
        titles = titles_of(table)
        positions = table.locator("table").get_attribute("data-names").split()
        names[name] = [titles[int(position)] for position in positions]
        assert {*names[name], titles[-1]} <= set(in_sight), name
    assert names["best_layers"] == ["Task", "Model"]
    assert names["erasure"] == ["Task", "Condition", "Layer"]
    assert names["warnings"] == ["Message"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
