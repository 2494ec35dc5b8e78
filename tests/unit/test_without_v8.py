"""The report under `ulimit -v`, where vl-convert's V8 cannot start."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import quickjs
import vl_convert

from pipeline.report import without_v8
from tests.study import ROOT

# This script builds a report. Its argument is the limit on address space in GiB, or 0 for none.
BUILD = """
import resource, sys
from pathlib import Path

limit = int(sys.argv[1]) * 2**30
if limit:
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

from pipeline.report.paper.entry import paper_entry
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.without_v8 import can_start_v8
from pipeline.analyses.registry import presenters
from pipeline.analyses.study import read_study
from pipeline.store.scores import SCORES_FOLDER

assert can_start_v8() == (not limit)
folder = Path("reports")
study = read_study(
    dict(models=dict(faint={}, strong={}), corpora=["main"], words=dict(models=[]))
)
build_report(study, SCORES_FOLDER, presenters(), ReportSettings(figures=["svg", "pdf", "png"]))
entries = {"curves": {"figure": "scores"}, "best": {"table": "best_layers"}}
for name, entry in entries.items():
    files = paper_entry(name, PaperSettings.parse(entry), study, SCORES_FOLDER, presenters())
    for suffix, content in files.items():
        (folder / f"{name}{suffix}").write_bytes(content)
"""


def build_under(limit):
    """Builds the report and two paper entries under a limit, and returns each file by its path."""
    folder = Path("reports")
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([sys.executable, "-c", BUILD, str(limit)], check=True)
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def bar_chart(label):
    """Makes a chart whose layout depends on the measured width of `label`."""
    encoding = {"y": {"field": "label"}, "x": {"field": "score", "type": "quantitative"}}
    data = {"values": [{"label": label, "score": 2}]}
    return {"title": label, "data": data, "mark": "bar", "encoding": encoding}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_address_space_changes_no_file(planted, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    planted.measures = ["cka"]
    planted.add("faint", [0, 0.2, 0.2]).add("strong", [0, 2, 0.3], seed=1)
    # Asking for a table writes the scores, which the script reads.
    planted.table("probes")
    expected = build_under(0)
    for name in ("index.html", "generated/figures/main_sentence_scores.png", "curves.pdf"):
        assert name in expected
    for limit in (8, 64):
        files = build_under(limit)
        assert set(files) == set(expected)
        for name, content in files.items():
            # vl-convert's PDFs of one SVG differ in their bytes from run to run.
            if name.endswith(".pdf"):
                assert len(content) == pytest.approx(len(expected[name]), rel=0.01), name
            else:
                # Compared inside the assert, pytest would spend minutes on a diff of the bytes.
                is_same = content == expected[name]
                assert is_same, name


@pytest.mark.parametrize(
    "label", ["AVATAR", 'a & <b> "c"', "日本語", "שלום", "long " * 40, " ", ""]
)
def test_both_engines_draw_the_same(label):
    chart = bar_chart(label)
    assert without_v8.vegalite_to_svg(chart) == vl_convert.vegalite_to_svg(chart)


def test_a_chart_that_vega_refuses_raises_and_spoils_no_later_one():
    with pytest.raises(quickjs.JSException, match="Invalid specification"):
        without_v8.vegalite_to_svg({})
    assert "next" in without_v8.vegalite_to_svg(bar_chart("next"))


def test_an_installation_without_the_bundle_still_gives_the_page_and_tables(planted, monkeypatch):
    monkeypatch.setattr(without_v8, "can_start_v8", lambda: False)
    monkeypatch.setattr(without_v8, "_bundle_file", lambda: None)
    page = planted.add("strong", [0, 2, 0.3]).report(figures=["svg"])
    assert "No chart can be drawn" in page
    assert "generated/figures/" not in page
    assert Path("reports/generated/tables/best_layers.csv").exists()
