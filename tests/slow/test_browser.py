import shutil
from itertools import product

import pandas as pd
import pytest

from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.similarity_section import COLUMNS
from tests.synthetic_results import InMemory, probed, study_of

pytestmark = pytest.mark.slow
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def six_models():
    layers, names = range(25), [f"step_{n}" for n in range(6)]
    study = study_of(
        **{
            name: probed(
                [n * at * (30 - at) / 800 for at in layers],
                name,
                task="<img src=x onerror=alert(1)>",
                seed=n,
            )
            for n, name in enumerate(names)
        }
    )
    cells = [
        (
            "main",
            "sentence",
            "mean",
            "observed",
            "cka",
            a,
            i,
            b,
            j,
            0.95 ** abs(i - j) * (1 if a == b else 0.7),
            None,
            9,
        )
        for a, i, b, j in product(names, layers, names, layers)
    ]
    study.similarity = {"main": InMemory({}, {"similarity": pd.DataFrame(cells, columns=COLUMNS)})}
    study.series = {name: ("training", 1000 * n) for n, name in enumerate(names)}
    return study


def test_the_report_draws_offline_with_tooltips_and_filters(tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    build_report(six_models(), ReportSettings(figures=[], draws=100), tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            offline=True
        )
        complaints, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "index.html").as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        assert (
            page.locator("figure").count()
            == page.locator("figure svg.marks, figure canvas").count()
            == 5
        )

        points = page.locator("figure").first.locator(".mark-symbol.role-mark path")
        assert points.count() == 6 * 25
        points.nth(90).hover(force=True)
        page.wait_for_selector("#vg-tooltip-element.visible:has-text('ci_low')")
        page.uncheck("#filter input[value=step_0]")
        page.wait_for_function(
            "document.querySelector('figure').querySelectorAll('.mark-symbol.role-mark "
            "path').length == 125"
        )
        assert complaints == []
        assert requests == [(tmp_path / "index.html").as_uri()]
