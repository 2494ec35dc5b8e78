"""A private study's report must quote none of its corpus.

A mark is planted in the text wherever a report could quote it. The ordinary report shows that each
of those places is reached, and the private one must not hold the mark anywhere.
"""

import json
from pathlib import Path

import pytest

from pipeline.corpora.sample.grammar import generate
from pipeline.store.switches import PRIVATE_STUDY
from tests.in_process import run_stage, run_study
from tests.study import ROOT, readable_forms

MARK = "zqxjk"


def write_treebank(path):
    """Writes a treebank whose words all hold the mark, and are the classes of `misc.Form`."""
    # The report draws trees only for sentences of about this length.
    sentences = [sentence for sentence in generate(400, 0) if 7 < len(sentence.words) < 11]
    lines = []
    for sentence in sentences[:70]:
        columns = zip(sentence.words, sentence.columns["upos"], sentence.heads, strict=True)
        for number, (word, tag, head) in enumerate(columns, start=1):
            form = f"{MARK}{word.lower()}"
            lines.append(f"{number}\t{form}\t_\t{tag}\t_\t_\t{head}\tdep\t_\tForm={form}")
        lines.append("")
    path.write_text("\n".join(lines) + "\n")


def write_table(path):
    """Writes a CSV whose last row looks like a total, so that a warning quotes it."""
    rows = [f"{MARK} text {number} of {label},{label}" for number, label in enumerate("ab" * 30)]
    path.write_text("\n".join(["text,label", *rows, f"Total {MARK},a"]) + "\n")


def marked_outputs():
    """Names the report's files, other than PDFs, that hold the mark in any encoding."""
    names = set()
    for path in Path("reports").rglob("*"):
        if not path.is_file() or path.suffix == ".pdf":
            continue
        if any(MARK.encode() in form for form in readable_forms(path.read_bytes())):
            names.add(path.name)
    return names


@pytest.mark.slow
def test_a_private_report_quotes_nothing_that_an_ordinary_one_does(here, models):
    write_treebank(here / "trees.conllu")
    write_table(here / "table.csv")
    run_study(
        {
            "models": {"bert": {"source": str(models / "bert")}},
            "corpora": {"trees": {"source": "trees.conllu"}},
            "tasks.build": "none",
            "words.models": ["bert"],
            "words.tasks": ["upos", "misc.Form"],
            "words.structural_rank": 4,
            "tokenize.too_long": "drop",
            "probe.l2": [1],
            "probe.folds": 0,
            "probe.seeds": 1,
            "probe.training": {"max_epochs": 1},
            "surprisal": {"read": {"model": "bert", "source": "table.csv"}},
            "report.figures": ["svg"],
            "report.paper": {"answers": {"figure": "confusion", "tasks": "upos", "width": "30cm"}},
        }
    )
    quoting = {f"{name}.csv" for name in ("examples", "errors", "confusion", "trees", "warnings")}
    assert marked_outputs() >= {*quoting, "index.html", "trees_bert_trees.svg"}
    metrics = json.loads(Path("reports/metrics.json").read_text())

    Path("dvc.yaml").write_bytes(PRIVATE_STUDY.apply_to((ROOT / "dvc.yaml").read_bytes(), True))
    run_stage("report")
    run_stage("paper", "answers")
    assert marked_outputs() == set()
    assert json.loads(Path("reports/metrics.json").read_text()) == metrics
    assert "NOUN" in Path("reports/generated/tables/confusion.csv").read_text()
    assert "has only" in Path("reports/generated/tables/warnings.csv").read_text()
