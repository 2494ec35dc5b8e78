"""Reads the manual's examples, so that tests can follow them."""

import re

from ruamel.yaml import YAML

from tests.study import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
# These only save time.
QUICK = {"report.figures": [], "report.draws": 200, "probe.controls": False}


def blocks(page, language):
    """The code blocks of one language on a page, which is named from docs/."""
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def add_keys(study, block):
    """Adds a block of YAML to the params, with each key in the section that is already there."""
    for section, keys in YAML(typ="safe").load(block).items():
        study.set({f"{section}.{key}": value for key, value in keys.items()})
