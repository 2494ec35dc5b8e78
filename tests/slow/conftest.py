"""Chromium, and a report of many analyses to open in it. A module may bring its own `report`."""

import shutil
from contextlib import chdir

import pytest
from filelock import FileLock

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="session")
def report(shared_folder):
    from tests.full_report import write_full_report

    folder = shared_folder / "full_report"
    with FileLock(shared_folder / "full_report.lock"):
        if not (folder / "reports/index.html").exists():
            folder.mkdir(exist_ok=True)
            with chdir(folder):
                write_full_report()
    return folder / "reports"


@pytest.fixture
def visit(browser, report):
    """Opens the report offline. The page may log nothing, and may ask for no file outside it."""
    complaints = []
    requests = []
    pages = []
    folders = []

    def visit(folder=report, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        folders.append(folder.as_uri())
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(str(message)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "index.html").as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert complaints == []
    assert all(url.startswith(tuple(folders)) for url in requests)
