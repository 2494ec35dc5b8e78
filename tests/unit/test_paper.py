"""The figures and tables that `report.paper` asks for. tests/slow/test_latex.py compiles them."""

import re
from contextlib import chdir
from xml.etree import ElementTree

import pandas as pd
import pytest

from pipeline.analyses.probing.presentation.paper_tables import models_paper_table
from pipeline.errors import layer_ranges
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.settings import PaperSettings
from pipeline.stages.preflight import check_params
from pipeline.store.scores import SCORES_FOLDER
from pipeline.store.study_results import StudyResults
from pipeline.studies.project import study_params
from tests.synthetic_results import PlantedStudy


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Scores one model that encodes nothing and one that encodes the label, once for all tests."""
    folder = tmp_path_factory.mktemp("paper")
    with chdir(folder):
        study = PlantedStudy().add("blank", [0, 0, 0], controls=False)
        study.add("strong", [0, 3, 3], seed=1, controls=False).table("probes")
    return study, folder


@pytest.fixture
def paper(scored, monkeypatch):
    """Gives a function from the keys of an entry to its files, by their suffix."""
    study, folder = scored
    monkeypatch.chdir(folder)
    return study.paper


def svg_texts(files):
    """Lists the texts in an entry's SVG."""
    svg = ElementTree.fromstring(files[".svg"])
    return ["".join(element.itertext()) for element in svg.iterfind(".//{*}text")]


@pytest.mark.parametrize(
    ("width", "points"), [("acl_column", 218.26), ("acl_page", 453.54), ("3in", 216)]
)
def test_a_figure_has_its_width_legible_embedded_text_and_lines_that_differ(paper, width, points):
    files = paper(figure="scores", width=width, labels={"strong": "A & <B>", "layer": "Schicht"})
    svg = files[".svg"].decode()
    pdf = files[".pdf"]
    assert f'width="{points:g}' in svg.partition(">")[0]
    pdf_width = float(re.search(rb"/MediaBox ?\[0 0 ([\d.]+)", pdf)[1])
    assert pdf_width == pytest.approx(points, abs=0.01)
    assert b"/FontFile" in pdf
    font_sizes = [float(size) for size in re.findall(r'font-size="([\d.]+)', svg)]
    assert min(font_sizes) >= 7
    assert {"A & <B>", "blank", "Schicht", "chance"} <= set(svg_texts(files))
    dashes = re.findall(r'roledescription="line mark"[^>]*stroke-dasharray="(.*?)"', svg)
    assert len(set(dashes)) == len(dashes) == 2
    assert ("figure*" in files[".tex"].decode()) == (width == "acl_page")


@pytest.mark.parametrize("figure", ["scores", "overview"])
@pytest.mark.parametrize(("label", "shown"), [("a\x1bb", r"a\x1bb"), (r"$\beta$", r"$\beta$")])
def test_a_backslash_or_control_character_in_a_label_stays_text(paper, figure, label, shown):
    files = paper(figure=figure, labels={"strong": f"{label}!", "layer": label})
    assert shown in svg_texts(files)
    assert any(text.startswith(f"{shown}!") for text in svg_texts(files))


def test_a_figure_holds_only_what_is_named_in_that_order(paper):
    assert svg_texts(paper(figure="scores", models=["strong", "blank"]))[:2] == ["strong", "blank"]
    svg = paper(figure="scores", models="strong", layers=[0, 2])[".svg"].decode()
    assert "blank" not in svg
    assert set(re.findall(r'aria-label="layer: (\d)', svg)) == {"0", "2"}


def test_a_table_marks_the_planted_result_and_not_the_null_one(paper):
    best = pd.read_parquet(SCORES_FOLDER / "best_layers.parquet").set_index("model")
    files = paper(table="best_layers", labels={"Planted": "50% a_b"}, caption="Mine & {yours}")
    for model, mark in (("blank", ""), ("strong", "*")):
        value, low, high = 100 * best.loc[model, ["value", "ci_low", "ci_high"]]
        assert f"{value:.1f}{mark} [{low:.1f}, {high:.1f}]" in svg_texts(files)
    tex = files[".tex"].decode()
    assert r"50\% a\_b &" in tex
    assert r"\caption{Mine \& \{yours\}. Brackets hold 95\% intervals." in tex


@pytest.mark.parametrize(
    ("models", "sign"), [(["strong", "blank"], "+"), (["blank", "strong"], "−")]
)
def test_the_order_of_models_decides_the_sign_of_their_difference(paper, models, sign):
    _, title, _, cell = filter(None, svg_texts(paper(table="models", models=models)))
    assert title == " − ".join(models)
    assert re.fullmatch(rf"\{sign}\d\d\.\d\* \[.*\]", cell)
    numbers = re.findall(r"-?[\d.]+", cell.replace("−", "-"))
    value, low, high = (float(number) for number in numbers)
    assert low < value < high


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"figure": "scores", "tasks": "Plantd"}, "`tasks`: it has no 'Plantd'. Did you mean"),
        ({"figure": "scores", "layers": [1, 7]}, "no layer 7, only 0 to 2"),
        ({"figure": "scores", "metric": "uuas"}, "`metric`: it has no 'uuas'"),
        ({"figure": "scores", "labels": {"blank": "strong"}}, "two things the same name"),
        ({"figure": "mlp"}, "It needs `probe.mlp: true`"),
        ({"figure": "usage"}, "It needs an entry under `interventions`"),
        ({"figure": "lens"}, "It needs `lens: true`"),
        ({"figure": "similarity"}, "It needs a measure"),
        ({"table": "finetune"}, "It needs an entry under `finetune`"),
        ({"table": "transfer"}, "It needs an entry under `transfer`"),
        ({"table": "pairs"}, "It needs `pairs: true`"),
        ({"table": "models", "models": "blank"}, "two models"),
        ({"table": "best_layers", "labels": {"Score": "a", "Baseline": "a"}}, "two columns"),
        ({"figure": "components", "poolings": "mean"}, "`poolings` does not apply"),
        ({"table": "best_layers", "layers": 1}, "`layers` does not apply"),
        ({"table": "best_layers", "width": "4cm"}, "need a `width` of"),
    ],
)  # fmt: skip
def test_what_cannot_be_shown_is_refused_by_name(paper, entry, cause):
    with pytest.raises(ValueError, match=f"report.paper.entry: .*{re.escape(cause)}"):
        paper(**entry)


def test_each_two_models_are_compared_under_a_pooling_that_they_share():
    rows = [("b", "a", "cls"), ("b", "a", "mean"), ("c", "a", "mean"), ("c", "b", "mean")]
    tests = pd.DataFrame(rows, columns=["model_a", "model_b", "pooling_a"])
    tests = tests.assign(site_a="residual", site_b="residual", pooling_b=tests["pooling_a"])
    tests = tests.assign(comparison="models", scope="best", task="t", metric="accuracy")
    tests = tests.assign(difference=0.1, ci_low=0.0, ci_high=0.2, significant=False)
    settings = PaperSettings(table="models", models=["a", "b", "c"])
    content = models_paper_table(Selection(settings, StudyResults(), {"comparisons": tests}))
    assert list(content.rows["group"]) == ["a − b (cls)", "a − c (mean)", "b − c (mean)"]
    assert set(content.columns["Difference"]) == {"−10.0 [−20.0, 0.0]"}


def test_similarity_is_drawn_for_models_whose_poolings_differ(planted):
    for seed, (model, pooling) in enumerate([("a", "cls"), ("b", "last"), ("c", "cls")]):
        planted.add(model, [0, 1], seed=seed, pooling=pooling, controls=False)
    planted.measures = ["cka"]
    planted.table("similarity")
    texts = svg_texts(planted.paper(figure="similarity", width="acl_page"))
    assert [text[0] for text in texts if text.endswith(", layer")] == list("bacacb")


@pytest.mark.parametrize("entry", [{"table": "best_layers"}, {"figure": "scores"}])
def test_a_caption_names_the_best_baseline_and_not_the_corpus_main(planted, entry):
    study = planted.add("a", [0, 3], controls=False, baselines=["lexical"], seeds=1)
    study.table("probes")
    tex = study.paper(**entry)[".tex"].decode()
    assert "The best baseline is bag of words." in tex
    assert "on main" not in tex
    assert "on EWT" in study.paper(**entry, labels={"main": "EWT"})[".tex"].decode()


def test_a_caption_tells_of_folds_and_of_another_probe_and_of_no_absent_baseline(planted):
    options = {"folds": 4, "kinds": "mass_mean", "baselines": [], "controls": False}
    best = planted.add("a", [0.8] * 4, **options).table("best_layers").iloc[1]
    layers = {int(layer) for layer in best["fold_layers"].split(", ")}
    assert len(layers) > 1
    files = planted.paper(table="best_layers", probes="mass_mean")
    assert layer_ranges(sorted(layers)) in svg_texts(files)
    assert b"by the mass-mean probe" in files[".tex"]
    assert b"Each fold is scored" in files[".tex"]
    assert b"baseline" not in files[".tex"]


def test_a_label_for_nothing_is_warned_of(paper, capsys):
    paper(table="best_layers", labels={"strong": "S", "blnk": "B"})
    (warning,) = capsys.readouterr().err.splitlines()
    assert "nothing named 'blnk'. Did you mean 'blank'?" in warning


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"Fig 1": {"figure": "scores"}}, "a name starts with"),
        ({"a": {"figure": "scores", "labels": {0: "no"}}}, "put the name 0 in quotes"),
        ({"a": {}}, "either `figure` or `table`"),
        ({"a": {"figure": "scores", "width": 7.7}}, "a.width: write acl_column"),
        ({"a": {"figure": "scores", "width": "2cm"}}, "from 4 to 60 cm"),
        ({"a": {"figure": "scores", "model": "bert"}}, "Did you mean 'models'"),
        ({"a": {"figure": "scores", "models": "gpt"}}, "a.models: no 'gpt'. Did you mean 'gpt2'"),
    ],
)
def test_a_slip_is_found_before_anything_runs(entries, cause):
    params = study_params("sample")
    params["report"]["paper"] = entries
    with pytest.raises(ValueError, match=cause):
        check_params(params)
