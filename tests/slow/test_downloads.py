"""The links of a full report. Those beside a table must give the table that the reader sees."""

import csv
import re
import shutil
import time
from collections import Counter
from urllib.parse import unquote

import pandas as pd
import pytest

from pipeline.report.export import write_table
from pipeline.report.table import Table
from tests.browsing import compile_in_article, hide, run, type_sizes, unfold, without_charts
from tests.full_report import SECOND
from tests.latex_columns import latex_columns

pytestmark = pytest.mark.slow
READ_TABLE = """table => ({
    titles: [...table.tHead.lastElementChild.cells].map(cell => cell.textContent),
    rows: [...table.tBodies[0].rows].filter(row => !row.hidden)
        .map(row => [...row.cells].map(cell => cell.textContent)),
})"""
NUMBER = re.compile(r"[+−]?\d[\d,]*(?:\.\d+)?")


def download(page, table, title, folder):
    started = time.monotonic()
    with page.expect_download() as saving:
        table.get_by_role("link", name=title).click()
    path = folder / saving.value.suggested_filename
    saving.value.save_as(path)
    # Chromium drops any download after the tenth in a second.
    time.sleep(max(0, started + 0.125 - time.monotonic()))
    return path


def assert_row_is_in_csv(cells, csv_cells):
    """Each cell is in the CSV's row, in order: as the same text, or as its numbers unrounded."""
    position = 0
    for cell in filter(None, cells):
        if cell in csv_cells[position:]:
            position = csv_cells.index(cell, position) + 1
            continue
        numbers = NUMBER.findall(cell)
        assert numbers, (cell, csv_cells)
        for number in numbers:
            shown = float(number.replace("−", "-").replace(",", ""))
            rounding = 0.5 * 10 ** -len(number.partition(".")[2]) + 1e-6
            if cell.startswith("< "):
                shown = rounding = shown / 2
            values = pd.to_numeric(csv_cells[position:], errors="coerce")
            (matches,) = (abs(values - shown) <= rounding).nonzero()
            assert len(matches), (cell, csv_cells)
            position += matches[0] + 1


@pytest.mark.parametrize("is_filtered", [False, True])
def test_each_download_is_the_table_shown_from_the_page_alone(visit, report, tmp_path, is_filtered):
    shutil.copy(report / "index.html", tmp_path)
    page = unfold(without_charts(visit(tmp_path)))
    if is_filtered:
        hide(page, SECOND)
    tables = page.locator(".table:visible").all()
    assert len(tables) > 15
    latex_files = []
    for table in tables:
        shown = table.locator("table").first.evaluate(READ_TABLE)
        csv_file = download(page, table, "CSV", tmp_path)
        with csv_file.open(newline="", encoding="utf-8") as file:
            _, *csv_rows = csv.reader(file)
        for cells, csv_cells in zip(shown["rows"], csv_rows, strict=True):
            assert_row_is_in_csv(cells, csv_cells)

        latex_file = download(page, table, "LaTeX", tmp_path)
        latex_files.append(latex_file)
        columns = latex_columns(latex_file.read_text())
        assert columns == set(zip(shown["titles"], *shown["rows"], strict=True))

        for path in (csv_file, latex_file):
            if is_filtered:
                assert SECOND not in path.read_text()
            else:
                assert (
                    path.read_bytes()
                    == (report / "generated/tables/shown" / path.name).read_bytes()
                )
    assert (tmp_path / "best_layers_filtered.csv").exists() == is_filtered
    assert min(type_sizes(compile_in_article(latex_files, tmp_path))) >= 8


def test_the_whole_tables_fit_a_page_too(report, tmp_path):
    compile_in_article(sorted((report / "generated/tables").glob("*.tex")), tmp_path)


def test_no_link_leads_to_a_missing_or_empty_file(visit, report):
    page = without_charts(visit())
    links = page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))")
    paths = [report / unquote(link) for link in links if not link.startswith("#")]
    assert len(paths) == len(set(paths)) > 80
    # A figure's files are named after it, so two of one name would link to the same.
    figures = page.eval_on_selector_all("figure[id]", "figures => figures.map(figure => figure.id)")
    assert len(figures) == len(set(figures))
    for path in paths:
        assert path.stat().st_size
        if path.suffix == ".csv":
            assert len(pd.read_csv(path))


def awkward_tables():
    words = " ".join(f"word{number}" for number in range(1500))
    accents = "".join(map(chr, range(0xA1, 0x180)))
    yield {"Prompt": ["short", words], "Answer": [words[:900], "short"]}
    yield {
        "Name": ["W" * 300 + "…" * 40, "m_" * 200, "#" * 90, "%&" * 70],
        "Text": [accents, "中文 😀 да", "", "a"],
    }
    yield {
        f"Column {number}": [f"+10.0 points (−10.0 to +{number}.{row})" for row in range(120)]
        for number in range(30)
    }
    yield {
        (f"A_very_long_{task}_name, 3 classes", probe): ["100.0% ± 1.0"] * 25
        for task in "abcdefghijkl"
        for probe in ("linear", "MLP")
    }
    yield {("One heading " * 20, str(number)): ["1.000"] for number in range(40)}
    for row_count in (33, 45):
        yield {"Layer": [str(number) for number in range(row_count)]}


@pytest.mark.parametrize("options", ["10pt", "12pt,a4paper"])
def test_awkward_tables_fit_a_page_and_lose_no_word(tmp_path, options):
    for number, cells in enumerate(awkward_tables()):
        table = Table("awkward", "", pd.DataFrame(cells))
        write_table(tmp_path / f"table{number}", table.numbers(), table)
    pdf = compile_in_article(sorted(tmp_path.glob("*.tex")), tmp_path, options)
    text = run("pdftotext", pdf, "-")
    counts = Counter(re.findall(r"word\d+", text))
    assert all(counts[f"word{number}"] for number in range(1500))
    assert text.count("W") >= 300
    assert len(set(re.findall(r"\+\d+\.\d+\)", text))) == 30 * 120
    assert "?? ? ??" in text
