"""The how-tos on patching and on heads and neurons, followed to the letter on fewer rows."""

import html

import pandas as pd
import pytest
from ruamel.yaml import YAML

from benchmarks import prompt_files
from tests.manual import DOCS, QUICK, add_keys, blocks
from tests.study import Study

pytestmark = pytest.mark.slow


def test_agreement_in_gpt2_goes_from_a_table_to_maps(tmp_path):
    pairs = pd.read_csv(DOCS / "how-to/agreement.csv")
    pairs[:24].to_csv(tmp_path / "agreement.csv", index=False)
    home = Study.at(tmp_path).forking()
    study = Study(tmp_path / "agreement", home.environment)
    (make,) = blocks("how-to/patching.md", "sh")
    interchange, paper = blocks("how-to/patching.md", "yaml")

    home.run("sh", "-ec", make.removesuffix("dvc repro\n"))
    add_keys(study, paper)
    keys = YAML(typ="safe").load(interchange)["patch"]["main"]
    keys["interchange"]["layers"] = 11
    fewer = {"layers": [1, 8, 9, 11], "directions": "denoising", "top": 3, "controls": 5}
    study.set(QUICK | {f"patch.main.{key}": value for key, value in (keys | fewer).items()})
    assert study.stages_run() >= {"patch@main", "paper@heads", "paper@directions"}

    top = study.table("patching_top").query("site == 'heads'")
    assert set(zip(top["layer"], top["head"], strict=True)) == {(8, 4), (9, 5), (11, 9)}
    text = html.unescape((study.folder / "reports/index.html").read_text())
    assert "restores over half of the gap at subject in layer 1" in text
    assert "One half of the pairs chose layer 8 head 4" in text
    assert "Interchange at the last token" in text

    (notebook,) = blocks("how-to/patching.md", "python")
    home.run("python", "-c", notebook + "assert heads['value'].idxmax() == 4")


def test_the_language_neurons_of_pythia_are_found(mirror, tmp_path):
    prompt_files.languages(mirror, 60).to_csv(tmp_path / "languages.csv", index=False)
    home = Study.at(tmp_path).forking()
    study = Study(tmp_path / "neurons", home.environment)
    make, run = blocks("how-to/components.md", "sh")

    home.run("sh", "-ec", make)
    add_keys(study, *blocks("how-to/components.md", "yaml"))
    study.set(QUICK | {"similarity.measures": []})
    study.run("sh", "-ec", run)

    first = study.table("neurons")[:2]
    assert set(zip(first["layer"], first["neuron"], strict=True)) == {(5, 1080), (6, 395)}
    assert study.table("sparse_probes").query("k == 1")["value"].item() > 0.95
    assert len(study.table("heads")) == 6 * 8
