"""dvc.yaml, the shipped params and the docs stay true to the code."""

import ast
import os
import re
import shutil
import subprocess
from functools import cache
from graphlib import TopologicalSorter
from itertools import product
from pathlib import Path

import grimp
import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

import layerscope
from pipeline import api
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.stage import WORD_PARAMS
from pipeline.analyses.registry import FOLDERS
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.study import naming_keys
from pipeline.corpora.formats.registry import FORMATS
from pipeline.studies.project import study_params
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.word_registry import WORD_BUILDERS
from tests.study import ROOT

STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}


# They schedule, store and explain, and cannot change a result.
PLUMBING = ("errors", "registry", "runtime", "schema", "store")
PLUMBING += ("analyses.base", "analyses.registry", "analyses.study")
REGISTRIES = {
    "corpora.formats.registry": FORMATS,
    "tasks.registry": BUILDERS,
    "tasks.word_registry": WORD_BUILDERS,
    "analyses.probing.registry": KINDS,
    "analyses.similarity.registry": MEASURES,
}
# The parts of every analysis that these stages load by name.
LOADED_BY_NAME = {
    "stages.report": ("scoring.scorer", "presentation.presenter"),
    "stages.paper": ("presentation.presenter",),
}


@cache
def import_graph():
    graph = grimp.build_graph("pipeline", cache_dir=None, exclude_type_checking_imports=True)
    for module, registry in REGISTRIES.items():
        for entry in registry.entries.values():
            imported = entry.partition(":")[0]
            graph.add_import(importer=f"pipeline.{module}", imported=imported)
    for module, parts in LOADED_BY_NAME.items():
        for folder, part in product(FOLDERS, parts):
            imported = f"pipeline.analyses.{folder}.{part}"
            graph.add_import(importer=f"pipeline.{module}", imported=imported)
    return graph


def code_that_matters(stage):
    """The files that a stage's imports reach. Reading a package's params or files is no use."""
    reached, waiting = {stage}, [stage]
    while waiting:
        for module in import_graph().find_modules_directly_imported_by(waiting.pop()) - reached:
            name = module.removeprefix("pipeline.")
            is_plumbing = name in PLUMBING or name.partition(".")[0] in PLUMBING
            if not is_plumbing and not name.endswith((".stored", ".settings", ".site_kinds")):
                reached.add(module)
                waiting.append(module)
    paths = [Path(*module.split(".")) for module in reached]
    return {path.with_suffix(".py") for path in paths if not (ROOT / path).is_dir()}


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_lists_the_code_that_can_change_its_result_and_no_other(name):
    listed = [Path(dep) for dep in STAGES[name]["deps"] if dep.startswith("pipeline")]
    needed = code_that_matters(STAGES[name]["cmd"].split()[2])
    assert not [file for file in needed if not any(map(file.is_relative_to, listed))]
    assert not [dep for dep in listed if not any(file.is_relative_to(dep) for file in needed)]
    assert "runtime" not in str(STAGES[name].get("params"))
    if name not in ("report", "paper"):
        shown = [*ROOT.glob("pipeline/analyses/*/presentation"), ROOT / "pipeline/report"]
        assert not [dep for dep in listed for path in shown if path.is_relative_to(ROOT / dep)]


def test_no_command_holds_anything_from_params():
    for stage in STAGES.values():
        assert re.fullmatch(r"python -m pipeline\.[\w.]+( \$\{unit})?", stage["cmd"])


@pytest.mark.parametrize("name", ["locate", "report", "paper"])
def test_the_stages_about_all_results_watch_every_analysis(name):
    assert {"params.yaml": naming_keys()} in STAGES[name]["params"]


def test_one_model_takes_eight_stages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params = study_params("sample")
    del params["models"]["bert"]
    YAML().dump(params, Path("params.yaml"))
    shutil.copy(ROOT / "dvc.yaml", ".")
    with Repo.init(no_scm=True) as repo:
        names = [stage.name.partition("@")[0] for stage in repo.index.stages]
    assert names == "locate prepare model tokenize embed probe similarity report".split()


def test_only_the_registry_brings_an_analysis_to_the_report_the_stages_and_the_notebook():
    folders = {path.parent.name for path in ROOT.glob("pipeline/analyses/*/analysis.py")}
    assert folders == set(FOLDERS)
    for package in ("report", "stages", "notebook"):
        for path in (ROOT / "pipeline" / package).rglob("*.py"):
            assert not folders & set(re.findall(r"analyses\.(\w+)", path.read_text())), path


def test_no_file_imports_itself_through_others():
    graph = grimp.build_graph("pipeline", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_package_files_hold_no_code_since_the_imports_above_pass_them_by():
    assert all(
        len(ast.parse(path.read_text()).body) == 1
        for path in (ROOT / "pipeline").rglob("__init__.py")
    )


def test_layerscope_gives_the_names_of_the_api():
    assert layerscope.__all__ == api.__all__
    assert all(getattr(layerscope, name) is getattr(api, name) for name in api.__all__)


def test_word_probes_list_the_params_they_read():
    assert {f"probe.{key}" for key in WORD_PARAMS} < set(STAGES["probe_words"]["params"])


@pytest.mark.skipif(not os.environ.get("CI"), reason="`dvc exp run -S` leaves params.yaml changed")
def test_the_checkout_is_the_sample_study():
    assert (ROOT / "params.yaml").read_text() == (ROOT / "pipeline/studies/sample.yaml").read_text()


def test_pulling_this_release_shows_git_nothing_in_the_former_places(tmp_path):
    folders = ".options .scores .scratch corpora embeddings labels links/mine models pins results"
    hidden = [f"data/{name}/file" for name in (*folders.split(), "texts", "tokens")]
    hidden += ["reports/figures/file", "reports/tables/file"]
    for name in (*hidden, "data/notes/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for name in (".gitignore", "data/.gitignore", "reports/.gitignore"):
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard", "*/file"]
    assert subprocess.check_output(listing, cwd=tmp_path, text=True).split() == ["data/notes/file"]
