import shutil

import pytest

pytestmark = pytest.mark.slow
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def test_the_report_draws_offline_with_tooltips_and_filters(planted, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    planted.set_task("<img src=x onerror=alert(1)>")
    for n in range(6):
        planted.add(f"step_{n}", [n * at * (30 - at) / 800 for at in range(25)], seed=n)
    planted.measures = ["cka"]
    planted.report({f"step_{n}": ("training", 1000 * n) for n in range(6)}, draws=100)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            offline=True
        )
        complaints, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "reports/index.html").as_uri())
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
        assert requests == [(tmp_path / "reports/index.html").as_uri()]
