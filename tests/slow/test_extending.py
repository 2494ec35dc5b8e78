"""The recipes of the how-tos on extending Layerscope, followed in a study."""

import re

import pytest

from pipeline.tasks.stored import LABELS
from tests.study import ROOT

pytestmark = pytest.mark.slow
_MODULE = r"Save this as `(\S+)`, in the study's folder:\n\n```python\n(.*?)```"
_RECIPE = r"Save this as `(\S+)`:\n\n```python\n(.*?)```\n\nAdd `(.*?)` to `(\S+?)`"


def follow(study, *files):
    recipes = re.findall(
        _RECIPE, (ROOT / "docs/how-to/tasks-and-formats.md").read_text(), re.DOTALL
    )
    recipes = {path.rpartition("/")[2]: (path, *rest) for path, *rest in recipes}
    for path, code, line, registry in map(recipes.get, files):
        entries = (study.folder / registry).read_text()
        study.write({path: code, registry: entries.replace("    {\n", f"    {{\n        {line}\n")})


def test_the_users_probe_and_measure_reach_the_report_and_survive_an_upgrade(study):
    study.set({"probe.kinds": ["my_probes:LeastSquares"], "probe.tasks": ["SentLen"]})
    study.set({"similarity.measures": ["my_measures:RV"]})
    assert "there is no module 'my_probes'" in study.run("layerscope", "check", fails=True)
    page = (ROOT / "docs/how-to/extending.md").read_text()
    modules = study.write(dict(re.findall(_MODULE, page, re.DOTALL)))
    assert "params.yaml is valid" in study.run("layerscope", "check")
    ran = study.stages_run()
    probes = {"locate", "probe@bert-main", "probe@gpt2-main", "report"}
    assert ran == probes | {"similarity@main"}

    assert set(study.table("probes")["probe"]) == {"linear", "least_squares"}
    assert set(study.table("comparisons")["comparison"]) == {"least_squares", "models"}
    assert set(study.table("comparisons")["probe_b"]) == {"linear"}
    assert set(study.table("probes").query("condition == 'majority'")["probe"]) == {"linear"}
    own = "condition == 'observed' and model_a == model_b == 'gpt2' and layer_a == layer_b"
    assert list(study.table("similarity").query(own)["value"]) == pytest.approx([1] * 2 * 3)
    page = (study.folder / "reports/index.html").read_text()
    for text in (
        "The least-squares probe ",
        "on one-hot labels",
        "RV (noise floor",
        "centred Gram",
    ):
        assert text in page

    # The upgrade has to replace the code that lists the kinds of probe.
    registry = "pipeline/analyses/probing/registry.py"
    study.write({registry: "# From another release.\n"})
    study.commit()
    sample = study.read(["data/sources/sample.yaml"])
    study.run("layerscope", "upgrade", "--force")
    assert "KINDS" in study.read([registry])[registry]
    # `--force` also undoes the tests' smaller sample.
    study.write(sample)
    (study.folder / f"{registry}.orig").unlink()
    assert study.read(modules) == modules
    assert study.stages_run() == {"locate"}

    before = study.table("probes").query("probe == 'least_squares'")["value"]
    study.write({"my_probes.py": modules["my_probes.py"].replace("+ ridge", "+ 1e4 * ridge")})
    assert study.stages_run() == probes
    assert not study.table("probes").query("probe == 'least_squares'")["value"].equals(before)
    study.write({"my_measures.py": modules["my_measures.py"].replace("value, value", "0.5, 0.5")})
    assert study.stages_run() == {"locate", "similarity@main", "report"}
    assert set(study.table("similarity")["value"]) == {0.5}


def test_a_task_and_a_format_are_checked_and_built(study):
    follow(study, "comma.py", "slashed.py")
    study.write({"a.txt": "".join(f"The/at dog/nn ran/vbd {n}/cd miles/nn\n" for n in range(40))})
    shown = study.run("layerscope", "check", "a.txt", "data/sources/sample.yaml")
    assert all(text in shown for text in ("read as slashed", "Word task tags: 4", "Task Comma: 2"))
    study.set({"probe.tasks": ["Comma"]})
    study.stage("prepare", "main")
    assert "Comma" in [
        task.name for task in LABELS.read(study.folder / "data/derived/labels/main").tasks
    ]


def test_a_task_about_pairs_of_words_is_probed(study):
    follow(study, "links.py")
    study.set({"words.models": ["gpt2"], "words.tasks": ["links"], "words.structural": False})
    study.set({"similarity.words": False, "probe.l2": 0.1})
    assert "embed@gpt2-main" not in study.stages_run()
    (best,) = study.table("best_layers").query("task == 'links'").itertuples()
    majority = study.table("tasks").set_index("task")["chance"]["links"]
    assert best.unit == "word"
    assert best.ci_low > majority
