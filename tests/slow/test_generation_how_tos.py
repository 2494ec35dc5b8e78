"""The how-tos on answers and steering, followed to the letter with SmolLM2, on fewer rows."""

import html

import pandas as pd
import pytest
from ruamel.yaml import YAML

from benchmarks import prompt_files
from tests.manual import QUICK, add_keys, blocks
from tests.study import Study

pytestmark = pytest.mark.slow


def test_a_model_is_probed_for_its_wrong_answers(mirror, tmp_path):
    prompt_files.questions(mirror)[::10].to_csv(tmp_path / "questions.csv", index=False)
    home = Study.at(tmp_path).forking()
    study = Study(tmp_path / "knows", home.environment)
    make, export = blocks("how-to/answers.md", "sh")
    written, labelled = blocks("how-to/answers.md", "yaml")

    home.run("sh", "-ec", make.removesuffix("dvc repro\n"))
    params = YAML(typ="safe").load(study.folder / "params.yaml")
    assert all(params[key] == value for key, value in YAML(typ="safe").load(written).items())
    study.set(QUICK | {"embed.layers": [10, 20]})
    assert study.stages_run() >= {"generate@main", "grade@main", "prepare@main"}
    text = html.unescape((study.folder / "reports/index.html").read_text())
    assert text.count("The confidence alone has AUROC") == 2

    study.run("sh", "-ec", export)
    answers = pd.read_csv(study.folder / "answers.csv")
    assert answers["correct"].eq("yes").mean() == pytest.approx(study.table("grades")["value"][0])
    assert 0.2 < answers["correct"].eq("yes").mean() < 0.9
    answers = answers.assign(helpful=answers["answer"].str.contains("China"))
    answers[::-1].to_csv(study.folder / "data/shared/labelled.csv", index=False)
    add_keys(study, labelled)
    assert study.stages_run("dvc", "repro", "prepare") == {"locate", "grade@main", "prepare@main"}

    _, notebook = blocks("how-to/answers.md", "python")
    check = "assert graded['helpful'].eq('True').equals(graded['answer'].str.contains('China'))"
    home.run("python", "-c", notebook + check)


def test_a_model_is_steered_into_french(mirror, tmp_path):
    prompt_files.languages(mirror, 40).to_csv(tmp_path / "languages.csv", index=False)
    prompt_files.requests(mirror, 16).to_csv(tmp_path / "requests.csv", index=False)
    home = Study.at(tmp_path).forking()
    study = Study(tmp_path / "french", home.environment)
    make, run = blocks("how-to/steering.md", "sh")

    home.run("sh", "-ec", make)
    add_keys(study, *blocks("how-to/steering.md", "yaml"))
    fewer = {"layers": 15, "strengths": 1, "controls": 3, "max_new_tokens": 12}
    study.set(QUICK | {f"steer.french.{key}": value for key, value in fewer.items()})
    study.run("sh", "-ec", run)

    effect = study.table("steering").query("chosen and measure == 'behaviour'").iloc[0]
    assert effect["change"] > 0.3 > effect["controls"]
    (notebook,) = blocks("how-to/steering.md", "python")
    home.run("python", "-c", notebook + "assert steered['text'][0] != ablated['text'][0]")
