"""Installing outside the checkout, and following the tutorial there."""

import re
import subprocess
import sys

import pytest

from tests.study import ROOT, Study, offline_hub

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_new_environment_gives_a_report(origin, models, tmp_path):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
        package = str(next(tmp_path.glob("*.whl")))
    else:
        package = f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    install = [
        tmp_path / "venv/bin/pip",
        "install",
        "-q",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        package,
    ]
    subprocess.run(install, check=True, cwd=tmp_path)
    environment = offline_hub(models, tmp_path / "hub")
    study = Study.create(tmp_path / "study", environment, bin_folder=tmp_path / "venv/bin").shrink(
        bert="tiny/bert"
    )
    assert (
        study.run("python", "-Pc", "import layerscope; print(layerscope.embed.__name__)")
        == "embed\n"
    )
    study.run("dvc", "repro")
    assert study.table("probes")["task"].nunique() == 10


def test_the_tutorials_commands_work(tmp_path):
    script = "\n".join(
        re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    )
    shell = Study(tmp_path, Study.create(tmp_path / "unused").environment)
    output = shell.run("bash", "-euc", script)
    assert "Task label: 2 classes" in output
    study = Study(tmp_path / "my_study", shell.environment)
    scores = study.table("probes").query("condition == 'task' and metric == 'accuracy'")
    assert set(scores["probe"]) == {"linear", "mlp"}
    assert scores["value"].max() > 0.9
