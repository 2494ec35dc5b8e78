"""A run ends with the page's own findings, whole, in a few lines."""

import html
import re
from pathlib import Path

import pandas as pd

from pipeline.analyses.registry import presenters
from pipeline.report.blocks import Finding
from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.summary import Summary
from pipeline.store.scores import SCORES_FOLDER

COLUMNS = ["message", "task", "model"]
NO_WARNINGS = pd.DataFrame(columns=COLUMNS)


def unwrapped(text):
    return " ".join(text.split())


def test_the_terminal_has_the_sentences_of_the_page(planted):
    planted.add("knows", [0, 3]).add("noise", [0, 0], seed=1)
    settings = ReportSettings(figures=[], draws=200)
    summary = build_report(planted._scored(200), SCORES_FOLDER, presenters(), settings)
    page = unwrapped(html.unescape(re.sub("<[^>]*>", "", Path("reports/index.html").read_text())))
    text = summary.text()
    shown = [unwrapped(item) for item in re.findall(r"^  - (.*(?:\n    .*)*)", text, re.M)]
    assert any(item.startswith("Planted is read at layer 1") for item in shown)
    assert any(item.startswith("Planted is not shown to be above chance") for item in shown)
    assert all(item in page for item in shown)
    assert "generated" not in text
    assert text.endswith("\nThe report is reports/index.html")


def test_many_findings_are_cut_between_findings_and_counted(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    findings = []
    for model in ("bert", "gpt2"):
        for rank in range(10):
            text = f"{model} {rank} scores well. {'So it goes on. ' * 9}But that may be a leak."
            findings.append(Finding(model, text, (model,)))
    findings.append(Finding("another pooling", "It is folded.", (), folded=True))
    summary = Summary(findings, NO_WARNINGS, is_generated=True)
    text = summary.text()
    shown = re.findall(r"- (\w+ \d) scores", text)
    assert shown == ["bert 0", "bert 1", "bert 2", "gpt2 0", "gpt2 1"]
    assert unwrapped(text).count("But that may be a leak.") == 5
    assert "gpt2 (2 of 10 findings)" in text
    assert "The page has 16 more findings and no warnings." in text
    assert "The sample corpus is generated." in text
    assert max(map(len, text.splitlines())) <= 80
    assert len(text.splitlines()) <= 24
    assert summary.text(whole=True).count("\n  - ") == 21


def test_each_analysis_is_seen_however_much_the_first_has_found():
    findings = [Finding(f"model {number}", "It is read. " * 30, ()) for number in range(6)]
    findings += [Finding("transfer", text, ()) for text in ("It reverses.", "It also shifts.")]
    text = Summary(findings, NO_WARNINGS, False, ["model 0", "transfer"]).text()
    assert "transfer (1 of 2 findings)\n  - It reverses." in text
    assert "model 5" not in text


def test_one_long_finding_is_shown_whole():
    finding = Finding("bert", "It is long. " * 200 + "It is not significant.", ())
    assert finding.text in unwrapped(Summary([finding], NO_WARNINGS, False).text())


def test_warnings_with_advice_come_first_and_all_are_counted():
    rows = [(f"Doubt {number}.", None, None) for number in range(3)]
    rows += [("Few rows. See `probe.folds`.", task, "bert") for task in ("Tense", "Role")]
    text = Summary([], pd.DataFrame(rows, columns=COLUMNS), False).text()
    assert text.splitlines()[:3] == [
        "Warning: Few rows. See `probe.folds`. (Tense, Role; bert)",
        "Warning: Doubt 0.",
        "The page has 5 warnings.",
    ]


def test_users_text_cannot_control_the_terminal():
    name = "a\x1b[2J\r\x07\x9b\u202eb"
    warnings = pd.DataFrame([(name, name, name)], columns=COLUMNS)
    text = Summary([Finding(name, f"{name} is read.", ())], warnings, False).text()
    assert text.replace("\n", "").isprintable()
    assert r"a\x1b[2J\r\x07\x9b\u202eb is read." in text
