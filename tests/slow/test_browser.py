"""The page in Chromium, with six models of 25 layers."""

import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests.browsing import (
    PHONE,
    is_colour,
    print_to_pdf,
    printed_pixels,
    run,
    without_charts,
)
from tests.synthetic_results import ROWS, PlantedStudy

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>"
CURVE = "#main_sentence_scores .panel >> nth=0"


@pytest.fixture(scope="module")
def report(browser, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("page")):
        study = PlantedStudy().set_tasks({HOSTILE: ROWS % 2, "Other": ROWS % 3})
        for n in range(6):
            strengths = [n * at * (30 - at) / 800 for at in range(25)]
            # It cannot learn, so its dots lie on the linear probe's.
            mlp = {"mlp": n == 5, "seeds": 1, "training": {"rate": 1e-12, "max_epochs": 1}}
            study.add(f"step_{n}", strengths, seed=n, l2=[0.1], controls=False, **mlp)
        study.measures = ["cka"]
        study.report({f"step_{n}": ("training", 1000 * n) for n in range(6)}, draws=100)
    return folder / "reports"


def settled(page, part):
    found = page.locator(part) if isinstance(part, str) else part
    found.scroll_into_view_if_needed()
    page.wait_for_timeout(150)
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    found.scroll_into_view_if_needed()
    return found


def every_panel(page):
    page.evaluate("for (const part of document.querySelectorAll('details')) part.open = true")
    for panel in page.locator(".panel:visible").all():
        yield settled(page, panel)


def tooltip(page):
    rows = page.locator("#tooltip:visible div").all()
    return dict(row.locator("span").all_inner_texts() for row in rows)


def test_the_filter_leaves_no_trace_of_a_model(visit):
    page = visit()
    page.uncheck("#filter input[value=step_0]")
    drawn = [panel.inner_html() for panel in every_panel(page)]
    assert len(drawn) > 30
    assert not any("step_0" in own.partition('class="chart')[2] for own in drawn)
    assert any("step_1" in own for own in drawn)
    # The methods text tells of the whole study, whatever is hidden.
    methods = page.locator("section", has=page.get_by_role("heading", name="What was run"))
    shown = " ".join(page.locator("section").all_inner_texts())
    for paragraph in methods.locator("p:visible").all_inner_texts():
        shown = shown.replace(paragraph, "")
    assert "step_0" not in shown
    heatmap = settled(page, "#main_sentence_cka")
    inner, outer = heatmap.locator("canvas").bounding_box(), heatmap.bounding_box()
    assert outer["x"] <= inner["x"] < inner["x"] + inner["width"] <= outer["x"] + outer["width"]


def test_back_and_reload_keep_the_boxes_and_the_page_in_step(visit, report):
    page = visit()

    def hidden():
        off = [
            box.get_attribute("value")
            for box in page.locator("#filter :not(:checked)[value]").all()
        ]
        dots = settled(page, CURVE).locator("svg").inner_html()
        text = page.locator(".findings").inner_text()
        for where in (dots, text):
            assert [f"step_{n}" for n in range(6) if f"step_{n}" not in where] == off
        return off

    page.uncheck("#filter input[value=step_0]")
    page.click("nav a >> nth=2")
    page.uncheck("#filter input[value=step_1]")
    assert hidden() == ["step_0", "step_1"]
    page.go_back()
    assert hidden() == ["step_0", "step_1"]
    page.goto((report / "metrics.json").as_uri())
    page.go_back()
    assert hidden() == ["step_0", "step_1"]
    page.reload()
    page.check("#filter input[value=step_0]")
    assert hidden() == ["step_1"]


@pytest.mark.parametrize("touch", [False, True])
def test_one_tooltip_lists_every_line_of_a_layer(visit, report, touch):
    page = visit(**PHONE) if touch else visit()
    page.uncheck("#filter input[value=step_0]")
    dot = settled(page, CURVE).locator("path[aria-label^='layer: 7;']").first.bounding_box()
    (page.touchscreen.tap if touch else page.mouse.move)(dot["x"] + 1, dot["y"] - 20)
    scores = pd.read_csv(report / "generated/tables/probes.csv").query(
        "task == @HOSTILE and layer == 7 and metric == 'accuracy' and condition == 'task'"
    )
    expected = {"layer 7": ""} | {
        f"{row.model} (mean), {'MLP' if row.probe == 'mlp' else 'linear'} probe": (
            f"{100 * row.value:.1f}% ({100 * row.ci_low:.1f} to {100 * row.ci_high:.1f})"
        )
        for row in scores.query("model != 'step_0'").itertuples()
    }
    page.wait_for_selector("#tooltip:visible")
    found = {name: said.removesuffix(", chosen on dev") for name, said in tooltip(page).items()}
    assert set(found) - set(expected) == {"chance", "length"}
    assert found.items() >= expected.items()
    box = page.locator("#tooltip").bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= page.viewport_size["width"]
    (page.touchscreen.tap if touch else page.mouse.move)(2, 2)
    page.wait_for_selector("#tooltip", state="hidden")


@pytest.mark.parametrize("touch", [False, True])
def test_a_similarity_cell_names_its_measure_and_its_floor(visit, report, touch):
    page = visit(**PHONE) if touch else visit()
    settled(page, "#main_sentence_cka")
    box = settled(page, "#main_sentence_cka canvas").bounding_box()
    for share in np.arange(0.4, 0.6, 0.03):
        point = box["x"] + share * box["width"], box["y"] + box["height"] * (share + 0.03)
        (page.touchscreen.tap if touch else page.mouse.move)(*point)
        if found := tooltip(page):
            break
    cells = pd.read_csv(report / "generated/tables/similarity.csv")
    cells = cells.set_index(["condition", "model_a", "layer_a", "model_b", "layer_b"])["value"]
    a, i, b, j = found["Row"], int(found["Its layer"]), found["Column"], int(found["At layer"])
    value, floor = (
        float(found[key].split(",")[0].replace("−", "-")) for key in ("CKA", "Noise floor")
    )
    assert value == pytest.approx(cells["observed", a, i, b, j], abs=6e-4)
    assert floor == pytest.approx(cells["permuted", a, i, b, i], abs=6e-4)


def test_nothing_is_cut_off_on_a_phone(visit):
    page = visit(**PHONE)
    for panel in every_panel(page):
        box = panel.locator("svg.marks, canvas").bounding_box()
        assert 0 <= box["x"] < box["x"] + 250 < box["x"] + box["width"] <= 390
    right = "Math.max(...[...document.querySelectorAll('.legend *')].map(e => e.getBoundingClientRect().right))"  # noqa: E501
    assert page.evaluate(right) <= 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_slider_moves_the_vectors_through_the_layers(visit):
    page = visit()
    page.click(".fold summary:has-text('Other')")
    panel = settled(page, page.locator(".fold:has-text('Other') .panel:has-text('step_3')").last)
    places = []
    for layer in (0, 24):
        panel.locator("input").fill(str(layer))
        page.wait_for_timeout(200)
        assert panel.locator(".slider").inner_text().startswith(f"Layer {layer}: ")
        places.append(re.findall(r"translate\(.*?\)", panel.locator(".role-mark").inner_html()))
    assert len(places[0]) == len(places[1]) == 300
    assert places[0] != places[1]


def test_the_noise_floor_is_that_of_the_models_shown(visit, report):
    page = without_charts(visit())
    floors = pd.read_csv(report / "generated/tables/similarity.csv").query(
        "condition == 'permuted'"
    )
    titles = set()
    for number in range(5):
        low, high = (f"{end:z.3f}".replace("-", "−") for end in floors["value"].agg(["min", "max"]))
        title = page.inner_text("#main_sentence_cka h3")
        assert title == f"CKA (noise floor {low} to {high})"
        titles.add(title)
        page.uncheck(f"#filter input[value=step_{number}]")
        floors = floors[(floors[["model_a", "model_b"]] != f"step_{number}").all(axis=1)]
    assert len(titles) > 1


def test_the_cells_near_their_floor_are_counted_for_the_models_shown(visit, report):
    page = without_charts(visit())
    keys = ["model_a", "layer_a", "model_b", "layer_b"]
    cells = pd.read_csv(report / "generated/tables/similarity.csv")
    cells = cells.pivot_table("value", keys, "condition").dropna().reset_index()
    cells = cells.query("model_a != model_b or layer_a != layer_b")
    sentence = page.locator("p", has_text="CKA is near its noise floor")
    for number in range(5):
        page.uncheck(f"#filter input[value=step_{number}]")
        cells = cells[(cells[["model_a", "model_b"]] != f"step_{number}").all(axis=1)]
        near = cells.eval("observed - permuted < 0.2 * (1 - permuted)").sum()
        if number < 4:
            assert f"in {near} of the {len(cells)} cells" in sentence.inner_text()
    # In a single model, each layer's floor is taken against itself.
    assert cells.empty
    assert sentence.is_hidden()


def test_a_large_heatmap_is_printed_without_scrolling_to_it(visit, tmp_path):
    # This prints as soon as the page has loaded, as a browser's command line does.
    page = visit()
    assert not page.locator("#main_sentence_cka canvas").count()
    pdf = print_to_pdf(page, tmp_path)
    pages = run("pdftotext", pdf, "-").split("\f")
    (number,) = [number for number, text in enumerate(pages, 1) if "CKA (noise floor" in text]
    # Yellow stands for 1, which each layer has against itself. So it runs from corner to corner.
    rows, columns = is_colour(printed_pixels(pdf, number), "fde725").nonzero()
    assert np.ptp(rows) > 900
    assert 900 < np.ptp(columns) < columns.max() < 2 * (595 - 34)
