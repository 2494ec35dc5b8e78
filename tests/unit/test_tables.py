"""A table's page, CSV and LaTeX hold the same numbers. All expected values are written by hand."""

import html
import re
from math import nan
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest

from pipeline.report.blocks import Section
from pipeline.report.build import _write_shown_tables
from pipeline.report.estimate import Estimate
from pipeline.report.files_section import files_section
from pipeline.report.page import render_page
from pipeline.report.paper.table_content import plain_cells, score_cells
from pipeline.report.settings import ReportSettings
from pipeline.report.table import Cell, Table
from tests.latex_columns import latex_columns

SCORES = pd.DataFrame(
    {
        "task": ["Tense", "Length"],
        "site": ["residual", "mlp"],
        "pooling": ["mean", "last"],
        "metric": ["accuracy", "r2"],
        "value": [0.8461, -0.0123],
        "ci_low": [0.801, -0.05],
        "ci_high": [0.88, 0.02],
        "margin": [0.0104, nan],
        "q": [0.0002, nan],
        "examples": [1200, 35],
    }
)


@pytest.fixture(autouse=True)
def in_empty_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def publish(*tables):
    """Writes the tables' files, and returns the page."""
    sections = [Section("Tables", blocks=list(tables))]
    _write_shown_tables(sections)
    return render_page(ReportSettings(), [], False, [], sections, [], "")


def page_rows(page):
    """Reads the text of each cell below the header."""
    rows = []
    for row in re.findall(r"<tr[^>]*>(<td.*)</tr>", page):
        rows.append([html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", row)])
    return rows


def download(page, title, index=0):
    """Follows a link beside a table, and returns the file's lines."""
    link = re.findall(rf'href="([^"]*)">{title}<', page)[index]
    return Path("reports", unquote(link)).read_text(encoding="utf-8").splitlines()


def test_the_page_and_both_files_hold_the_same_numbers():
    columns = ["task", "pooling", "value", "ci_low", "ci_high", "margin", "q"]
    table = Table.of_scores("scores", "Scores", SCORES, columns)
    table.mark("Margin over it", [1, 0])
    page = publish(table)
    assert page_rows(page) == [
        ["Tense", "mean", "84.6% (80.1 to 88.0)", "+1.0 points", "< 0.001"],
        ["Length", "last of the MLP output", "−0.012 (−0.050 to 0.020)", "", ""],
    ]
    assert download(page, "CSV") == [
        "Task,Pooling,Score,Score: low,Score: high,Score: unit,"
        "Margin over it (points),Margin over it: verdict,Corrected p,Metric,Sample size",
        "Tense,mean,84.61,80.1,88,%,1.04,gain,0.0002,accuracy,1200",
        "Length,last of the MLP output,-0.0123,-0.05,0.02,,,,,R²,35",
    ]
    latex = "\n".join(download(page, "LaTeX"))
    assert latex_columns(latex) == {
        ("Task", "Tense", "Length"),
        ("Pooling", "mean", "last of the MLP output"),
        ("Score (95% interval)", "84.6% (80.1 to 88.0)", "−0.012 (−0.050 to 0.020)"),
        ("Margin over it", "+1.0 points", ""),
        ("Corrected p", "< 0.001", ""),
    }
    assert re.findall(r"\\textbf\{(.*?)\}", latex) == ["+1.0 points"]


def test_a_small_table_is_a_plain_tabular():
    page = publish(Table.of_scores("scores", "Scores", SCORES, ["task", "value"]))
    assert download(page, "LaTeX") == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"Task & Score \\",
        r"\midrule",
        r"Tense & 84.6\% \\",
        r"Length & $-$0.012 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_each_part_of_a_wide_table_names_its_rows_and_keeps_its_headings_whole():
    cells = {("", "Layer"): ["0", "1"]}
    for task in range(12):
        for probe in ("linear", "MLP"):
            cells[f"Task {task}", probe] = [Estimate(task / 20, "accuracy")] * 2
    latex = "\n".join(download(publish(Table("wide", "Wide", pd.DataFrame(cells))), "LaTeX"))
    part_count = latex.count(r"\begin{tabular}")
    assert part_count > 1
    assert latex.count("\nLayer & linear & MLP") == part_count
    assert re.findall(r"multicolumn\{2\}\{c\}\{Task (\d+)", latex) == [str(n) for n in range(12)]


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ({"Task": "aabb", "Family": "xxyy", "Model": "cdcd", "Verdict": "pqrs"}, [0, 2]),
        (
            {"Corpus": "aa", "Score": [Estimate(0.1, "r2"), Estimate(0.2, "r2")], "Layer": "01"},
            [0, 2],
        ),
        ({"Message": ["long " * 20, "long " * 20, "short"], "Task": "abc"}, [0]),
        ({"Model": "a", "Layer": "0"}, [0]),
    ],
)
def test_rows_are_named_by_the_columns_that_tell_them_apart(cells, names):
    columns = {title: list(column) for title, column in cells.items()}
    assert Table("table", "", pd.DataFrame(columns)).name_columns() == names


def test_a_papers_cells_round_the_same_numbers_alike():
    assert score_cells(SCORES, marks=["*", ""]) == ["84.6* [80.1, 88.0]", "−0.012 [−0.050, 0.020]"]
    assert plain_cells(SCORES, "margin", signed=True) == ["+1.0", ""]


def test_a_column_gives_the_estimates_that_its_rows_give():
    by_row = [Estimate.from_row(row) for row in SCORES.itertuples()]
    assert Estimate.from_column(SCORES, interval=["ci_low", "ci_high"]) == by_row
    assert by_row[0] == Estimate(0.8461, "accuracy", 0.801, 0.88, size=1200)


def test_numbers_that_are_no_scores_are_numbers_in_the_csv():
    scores = pd.DataFrame(
        {
            "metric": "accuracy",
            "parameters": pd.array([1_234_567_891, None], dtype="Int64"),
            "strength": [-2.0, 0.5],
            "seed_sd": [0.012, nan],
        }
    )
    page = publish(Table.of_scores("models", "Models", scores))
    assert page_rows(page)[0] == ["accuracy", "1,234,567,891", "−2", "1.2 points"]
    assert download(page, "CSV") == [
        "Metric,Parameters,Strength,Spread over seeds (points)",
        "accuracy,1234567891,-2,1.2",
        "accuracy,,0.5,",
    ]


def test_a_header_of_two_levels_whose_columns_differ_in_metric_and_size():
    cells = {
        ("", "Layer"): ["0"],
        ("Tense", "linear"): [Cell(Estimate(0.5, "accuracy", size=90), verdict=-1, spread=0.02)],
        ("Tense", "MLP"): [Estimate(0.75, "auroc", size=80)],
    }
    page = publish(Table("both", "Both", pd.DataFrame(cells)))
    assert page_rows(page) == [["0", "50.0% ± 2.0", "0.750"]]
    assert '<th colspan="2">Tense</th>' in page
    assert download(page, "CSV") == [
        "Layer,Tense linear (%),Tense linear: spread over seeds,Tense linear: verdict,"
        "Tense linear: metric,Tense linear: sample size,"
        "Tense MLP,Tense MLP: metric,Tense MLP: sample size",
        "0,50,2,significantly better,accuracy,90,0.75,AUROC,80",
    ]
    assert download(page, "LaTeX")[2] == r" & \multicolumn{2}{c}{Tense} \\"


def test_text_and_empty_cells_among_estimates_are_not_lost():
    baselines = ["not run", "", Cell(Estimate(0.5, "accuracy"), remark="chance")]
    cells = pd.DataFrame({"Baseline": baselines, "Gain": [Estimate(nan, "accuracy")] * 3})
    page = publish(Table("baselines", "Baselines", cells))
    assert page_rows(page) == [["not run", ""], ["", ""], ["50.0%, chance", ""]]
    assert download(page, "CSV") == [
        "Baseline (%),Baseline: remark,Gain,Metric",
        ",not run,,",
        ",,,",
        "50,chance,,accuracy",
    ]


def test_columns_whose_titles_would_coincide_are_all_written():
    cells = {
        "Score": [Estimate(0.1, "r2")],
        "Score (95% interval)": [Estimate(0.2, "r2", 0.15, 0.25)],
        "Metric": ["a task of this name"],
    }
    page = publish(Table("scores", "Scores", pd.DataFrame(cells)))
    assert download(page, "CSV") == [
        "Score,Score 2,Score 2: low,Score 2: high,Metric,Metric 2",
        "0.1,0.2,0.15,0.25,a task of this name,R²",
    ]


def test_users_text_is_never_a_formula_a_command_or_a_tag():
    texts = ["=1+1", "@A1", "-1", r"\input{x}", "<b>"]
    page = publish(Table("examples", "Examples", pd.DataFrame({"=Label": texts})))
    assert page_rows(page) == [[text] for text in texts]
    assert "<td><b>" not in page
    assert download(page, "CSV") == ["'=Label", "'=1+1", "'@A1", "-1", r"\input{x}", "<b>"]
    assert r"\textbackslash{}input\{x\} \\" in download(page, "LaTeX")


def test_a_table_without_rows_is_neither_shown_nor_linked():
    table = Table.of_scores("scores", "Scores", SCORES[:0], ["task", "value"])
    assert "scores.csv" not in publish(table)
    assert not files_section([table], []).blocks


def test_a_link_reaches_a_file_whose_name_has_signs_of_an_address():
    table = Table("a#1?", "Table", pd.DataFrame({"Text": ["a"]}))
    sections = [files_section([table], [])]
    page = render_page(ReportSettings(), [], False, [], sections, [], "")
    assert 'href="generated/tables/a%231%3F.csv"' in page


def test_each_link_leads_to_its_own_table_when_names_collide():
    names = ["errors", "errors-2", "errors", "Errors", "a #1"]
    tables = []
    for index, name in enumerate(names):
        tables.append(Table(name, "Errors", pd.DataFrame({"Text": [f"table {index}"]})))
    page = publish(*tables)
    assert [table.name for table in tables[:4]] == ["errors", "errors-2", "errors-3", "Errors-4"]
    assert "shown/a%20%231.csv" in page
    for index in range(len(names)):
        assert download(page, "CSV", index) == ["Text", f"table {index}"]
