"""Installing outside the checkout."""

import subprocess
import sys

import pytest

from tests.study import ROOT, Study, offline_hub

pytestmark = pytest.mark.slow


def test_a_new_environment_gives_a_report_from_a_wheel_and_a_study_from_git(models, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    environment, programs = offline_hub(models, tmp_path / "hub"), tmp_path / "venv/bin"

    def install(*arguments):
        pip = [programs / "pip", "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt"]
        subprocess.run([*pip, *arguments], check=True, cwd=tmp_path)

    install(next(tmp_path.glob("*.whl")))
    study = Study.create(tmp_path / "study", environment, bin_folder=programs)
    study.run("python", "-Pc", "from layerscope import embed")
    study.shrink(bert="tiny/bert").run("dvc", "repro")
    assert study.table("probes")["task"].nunique() == 10

    # The dependencies are the same, and installing them again would take minutes.
    install("--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
    study = Study.create(tmp_path / "from_git", environment, bin_folder=programs)
    study.shrink(bert="tiny/bert").run("dvc", "repro", "prepare")
    assert (study.folder / "data/derived/labels/main/task_09.parquet").exists()
