"""dvc.yaml, the shipped params and the docs stay true to the code."""

import ast
import os
import re

import grimp
import pytest
from ruamel.yaml import YAML

from pipeline.probes.settings import Training
from pipeline.stages.preflight import GROUPS, SECTIONS
from pipeline.stages.probe import WORD_PARAMS
from tests.study import ROOT

STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_all_the_code_it_imports(name):
    graph, module = grimp.build_graph("pipeline", cache_dir=None), STAGES[name]["cmd"].split()[2]
    listed = [ROOT / dep for dep in STAGES[name]["deps"] if dep.startswith("pipeline")]
    assert all(path.exists() for path in listed)
    for imported in graph.find_upstream_modules(module) | {module}:
        file = ROOT / f"{imported.replace('.', '/')}.py"
        assert not file.exists() or {file, *file.parents} & set(listed), (
            f"{name} must list {file.relative_to(ROOT)}"
        )
    assert name == "report" or not any("report" in path.relative_to(ROOT).parts for path in listed)
    assert not any(param.startswith("runtime") for param in STAGES[name]["params"])


def test_package_files_hold_no_code_since_no_stage_lists_them():
    assert all(
        len(ast.parse(path.read_text()).body) == 1
        for path in (ROOT / "pipeline").rglob("__init__.py")
    )


def test_word_probes_list_the_params_they_read():
    assert {f"probe.{key}" for key in WORD_PARAMS} < set(STAGES["probe_words"]["params"])


@pytest.mark.skipif(not os.environ.get("CI"), reason="`dvc exp run -S` leaves params.yaml changed")
def test_the_checkout_is_the_sample_study():
    assert (ROOT / "params.yaml").read_text() == (ROOT / "pipeline/studies/sample.yaml").read_text()


def test_every_param_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/params.md").read_text()))
    for settings in (*GROUPS.values(), *SECTIONS.values(), Training):
        assert set(settings.model_fields) <= documented


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
