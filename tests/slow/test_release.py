"""A program of the first release still runs, and a checkpoint that it stored still predicts."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from pipeline.version import __version__
from tests.releases import released_study
from tests.study import ROOT

pytestmark = pytest.mark.slow

VERSION = "0.1.0"
PRINT_SIGNATURES = """
import inspect, json
from pipeline import api
signatures = {}
for name in api.__all__:
    call = getattr(api, name)
    if inspect.isfunction(call):
        signatures[name] = [
            {"name": p.name, "kind": p.kind.name, "required": p.default is p.empty}
            for p in inspect.signature(call).parameters.values()
        ]
print(json.dumps({"code": api.__file__, "signatures": signatures}))
"""


@pytest.fixture(scope="session")
def released(shared_folder, models):
    return released_study(VERSION, shared_folder, models)


@pytest.fixture
def old(released, tmp_path):
    """A copy of the released study, on a machine that now has today's Layerscope."""
    return released.copy(tmp_path / "study").using(PYTHONPATH=str(ROOT))


def read_signatures(study, code):
    """Gives the parameters of each call of the API, which the study must import from `code`."""
    # -P keeps the study's own copy of the released code off the path.
    output = study.run("python", "-P", "-c", PRINT_SIGNATURES)
    printed = json.loads(re.search(r'\{"code".*', output)[0])
    assert Path(printed["code"]).is_relative_to(code / "pipeline")
    return printed["signatures"]


def test_the_released_signatures_still_bind(released, old):
    before = read_signatures(released, released.folder.parent / "code")
    after = read_signatures(old, ROOT)
    assert len(before) >= 10
    for call, parameters in before.items():
        todays = {parameter["name"]: parameter for parameter in after[call]}
        for position, parameter in enumerate(parameters):
            assert todays[parameter["name"]]["kind"] == parameter["kind"], (call, parameter)
            if parameter["kind"] != "KEYWORD_ONLY":
                assert after[call][position]["name"] == parameter["name"], (call, parameter)
        required = {parameter["name"] for parameter in parameters if parameter["required"]}
        for name, parameter in todays.items():
            is_variadic = parameter["kind"].startswith("VAR_")
            assert not parameter["required"] or is_variadic or name in required, (call, name)


def test_the_released_docs_examples_and_commands_run(released, old, tmp_path):
    docs = released.folder.parent / "code/docs"
    pages = "".join(page.read_text() for page in sorted(docs.glob("*.md")))
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    assert len(examples) == 2
    old.run("python", "-P", "-c", "\n".join(examples))

    shown = {
        "check": [[], ["reviews.csv", "gaze.csv"]],
        "plan": [[]],
        "predict": [["tuned", "reviews.csv"]],
        "init": [[tmp_path / "new"]],
        "upgrade": [[], [old.folder, "--force"]],
    }
    assert set(re.findall(r"`layerscope (\w+)", (docs / "api.md").read_text())) == set(shown)
    shown["init"] += [
        [tmp_path / study.stem, "--study", study.stem]
        for study in (docs.parent / "pipeline/studies").glob("*.yaml")
    ]
    for command, calls in shown.items():
        for arguments in calls:
            output = old.run("layerscope", command, *arguments)
            warned = f"this study runs Layerscope {VERSION}, not {__version__}" in output
            assert warned == (command not in ("init", "upgrade")), output
    assert "Warning: this study runs" not in old.run("layerscope", "check", "reviews.csv")


def test_a_released_checkpoint_predicts_the_same(released, old, tmp_path):
    options = ("reviews.csv", "--text-column", "text", "--device", "cpu", "-o")
    released.run("layerscope", "predict", "tuned", *options, tmp_path / "before.csv")
    old.run("layerscope", "predict", "data/models/tuned", *options, tmp_path / "after.csv")
    assert len(pd.read_csv(tmp_path / "before.csv")) > 100
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text()
