"""The page can be read without params.yaml, and calls things by the names that the user gave."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.analyses.probing.presentation.attention_findings import describe_unchanged_attention
from pipeline.analyses.probing.presentation.views import ModelView
from pipeline.analyses.probing.stored import PROBE_RESULTS, probe_file
from pipeline.report.advice import without_advice
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.schema import Settings
from pipeline.studies.project import study_params
from tests.full_report import write_full_report
from tests.in_process import page, run_study, table_file
from tests.reading import panels_of, section_of, words_of
from tests.synthetic_results import ROWS
from tests.unit.test_token_probes import planted_tokens, split_of


def settings_keys(settings=Settings):
    """The keys of every section of the params. A study that has run has imported them all."""
    keys = set(settings.model_fields)
    for subclass in settings.__subclasses__():
        keys |= settings_keys(subclass)
    return keys


def params_named_in(text):
    """Finds keys in code, keys after their section, and keys that are no English words."""
    sections = set(study_params("sample"))
    keys = settings_keys() | sections
    assert {"folds", "document_column", "max_new_tokens"} <= keys
    named = {code for code in re.findall(r"`([\w.]+)[^`]*`", text) if code.split(".")[-1] in keys}
    for section, key in re.findall(r"\b(\w+)\.(\w+)", text):
        if section in sections and key in keys:
            named.add(f"{section}.{key}")
    named |= {word for word in re.findall(r"\w+_\w+", text) if word in keys}
    return named | set(re.findall(r"\bparams\b", text))


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("Only 40 rows. `probe.folds: 5` would test every row.", "Only 40 rows."),
        ("9 of 20 are used (`tasks.max_examples`). It is few.", "9 of 20 are used. It is few."),
        ("It is 0.5. Set `trim: false`. The model's is not.", "It is 0.5. The model's is not."),
        ("Odd. A class is 'see `trim`. Or not'.", "Odd. A class is 'see `trim`. Or not'."),
        ("A class is 'x (`trim`)'.", "A class is 'x (`trim`)'."),
        ("Not used: 'a. b'. See `label_columns`.", "Not used: 'a. b'."),
        ("Run `dvc repro`. Then run `dvc push`.", "Run `dvc repro`. Then run `dvc push`."),
        ("", ""),
    ],
)
def test_advice_is_dropped_and_facts_and_quotations_are_kept(message, fact):
    assert without_advice(message) == fact


def test_a_study_full_of_warnings_names_no_key_on_its_page(here, capsys):
    texts = [f"text number {row}" for row in range(300)]
    labels = np.arange(300) % 2
    vectors = np.random.default_rng(0).normal(size=(2, 300, 16)) + labels[:, None]
    vectors[..., 0] *= 100
    np.save("vectors.npy", vectors)
    source = table_file(
        "main.csv", text=texts + texts[:20], label=[*labels, *(1 - labels[:20])], remark="unread"
    )
    run_study(
        {
            "models": {"m": {"source": "vectors.npy", "rows": table_file("rows.csv", text=texts)}},
            "corpora": {"main": {"source": source, "label_columns": ["label"]}},
            "tasks.max_examples": 280,
            "probe.folds": 0,
            "probe.l2": 0.01,
            "probe.baselines": ["majority"],
            "similarity.measures": ["cka"],
            "similarity.standardise": False,
        }
    )
    text = words_of(page())
    assert params_named_in(text) == set()
    for fact in ("The test split has only", "conflicting labels", "neurons hold", "Not used:"):
        assert fact in text
    assert "examples are used." in text

    messages = " ".join(pd.read_csv("reports/generated/tables/warnings.csv")["message"])
    assert {"probe.folds", "target_column", "similarity.standardise"} <= params_named_in(messages)
    assert "target_column" in params_named_in("".join(capsys.readouterr()))


@pytest.mark.slow
def test_a_page_with_every_analysis_names_no_key_and_explains_each_corrected_test(here):
    markup = Path(write_full_report(), "index.html").read_text()
    assert params_named_in(words_of(markup)) == set()

    verdict_titles = ("Corrected p", "Significant", "Above chance", "Verdict")
    tables = re.findall(r'<details class="table.*?</details>', markup, re.DOTALL)
    tested = []
    for table in tables:
        titles = words_of(table.partition("<thead>")[2].partition("</thead>")[0])
        has_interval = re.search(r"\d \(\S+ to \S+\)|% \(\S+ to|points \(", words_of(table))
        if has_interval and any(title in titles for title in verdict_titles):
            tested.append(words_of(table.partition("</summary>")[0]))
    assert len(tested) > 8
    assert [caption for caption in tested if CORRECTION_NOTE not in caption] == []


@pytest.mark.slow
def test_covariates_are_called_by_their_names(planted):
    known = ROWS % 2 + np.random.default_rng(0).normal(0, 0.5, len(ROWS))
    planted.set_task("Planted", covariate=known).add("a", [0, 3], l2=0.01, controls=False)
    markup = planted.report(draws=100)
    findings = words_of(section_of(markup, "Findings"))
    assert "above the best baseline, the covariate word_count: " in findings
    assert "beyond the covariate word_count" in findings
    results, _, methods = markup.partition(">What was run</h2>")
    assert "The covariate of main is word_count." in words_of(methods)
    assert "the covariates" not in words_of(results) + str(panels_of(results))


@pytest.mark.slow
def test_the_methods_explain_no_pooling_that_only_an_unused_similarity_asks_for(models, here):
    source = table_file("main.csv", text=[f"the dog {row}" for row in range(60)], y=ROWS[:60] % 2)
    changes = {
        "models": {"bert": {"source": str(models / "bert")}},
        "corpora": {"main": {"source": source}},
        "embed.pooling": "mean",
        "similarity.pooling": "auto",
        "probe.l2": 0.01,
        "probe.baselines": ["majority"],
        "probe.controls": False,
    }
    run_study(changes)
    methods = words_of(section_of(page(), "What was run"))
    assert "The pooling 'mean' is" in methods
    assert "'cls'" not in methods


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "spread"), [(7, False), (1, True)])
def test_an_attention_probe_that_stayed_linear_is_said_to_have(tmp_path, signal, spread):
    """Attention finds a single token, and has nothing to add where all tokens hold the signal."""
    tokens, labels = planted_tokens(200, 10, signal, spread, width=4)
    probe = api.fit_probe(tokens, labels, split_of(labels), "attention")
    probe.save(tmp_path / probe_file("task", "attention"))
    linear = api.fit_probe(tokens, labels, split_of(labels), "linear")
    assert np.allclose(probe.scores(tokens), linear.scores(tokens), atol=1e-3) == spread

    view = ModelView("main", "sentence", "a", "residual", "mean")
    task = SimpleNamespace(name="Lie", file="task", view=view[3:], kept={"attention": [3]}, folds=0)
    results = SimpleNamespace(folder=tmp_path, manifest=SimpleNamespace(tasks=[task]))
    study = {PROBE_RESULTS: {("a", "main", "sentence"): results}}
    text = " ".join(describe_unchanged_attention(study, view))
    assert ("did not improve the attention probe at layer 3" in text) == spread
