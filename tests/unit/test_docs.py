"""The manual stays true to the code. The slow tests run its commands."""

import re
import shlex

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML
from typer.main import get_command

from pipeline.analyses.probing.settings import AdamSettings
from pipeline.analyses.registry import presenters
from pipeline.cli import app
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.presenter import paper_figures, paper_tables
from pipeline.stages.preflight import GROUPS, SECTIONS
from tests.manual import DOCS, PAGES, blocks
from tests.study import ROOT

COMMANDS = get_command(app).commands


def names_in(page):
    return set(re.findall(r"`([\w.]+)`", (DOCS / page).read_text()))


def links_of(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for target, anchor in links_of(page):
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {target.name}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links_of(readme)}


def test_the_pages_that_the_code_names_exist():
    for path in (*(ROOT / "pipeline").rglob("*.py"), *(ROOT / "pipeline").rglob("*.yaml")):
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), path


def test_every_param_is_documented():
    for settings in (*GROUPS.values(), *SECTIONS.values(), AdamSettings, PaperSettings):
        assert set(settings.model_fields) <= names_in("params.md")


def test_every_table_and_kind_of_figure_is_documented():
    for presenter in presenters():
        assert {f"{name}.csv" for name in presenter.files} <= names_in("outputs.md")
    kinds = {*paper_figures(presenters()), *paper_tables(presenters())}
    assert kinds <= names_in("how-to/paper.md")


def test_every_command_is_documented():
    assert set(COMMANDS) <= anchors_of(DOCS / "commands.md")


def test_the_examples_use_flags_that_exist():
    lines = []
    for page in PAGES:
        for block in blocks(page, "sh"):
            lines += re.findall(r"^layerscope (.*)", block.replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command, *arguments = shlex.split(line, comments=True)
        known = {flag for param in COMMANDS[command].params for flag in param.opts}
        assert {word for word in arguments if word.startswith("-")} <= known, line


def entries_in(block):
    for section, keys in YAML(typ="safe").load(block).items():
        if section in SECTIONS:
            yield SECTIONS[section], keys
        for entry in keys.values() if section in GROUPS else ():
            yield GROUPS[section], entry


@pytest.mark.parametrize("page", sorted((DOCS / "how-to").glob("*.md")), ids=lambda page: page.stem)
def test_the_params_in_a_how_to_are_valid(page):
    for block in blocks(page, "yaml"):
        assert set(YAML(typ="safe").load(block)) <= {*SECTIONS, *GROUPS}
        for settings, entry in entries_in(block):
            try:
                settings.model_validate(entry)
            except ValidationError as error:
                # An example may add keys to an entry that is already there.
                assert {problem["type"] for problem in error.errors()} == {"missing"}, entry
