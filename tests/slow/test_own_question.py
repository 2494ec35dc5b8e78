"""A study of one's own file and vectors, and transfer, through DVC."""

import numpy as np
import pandas as pd
import pytest

from tests.study import ALWAYS_RUN, Study

pytestmark = pytest.mark.slow


def test_given_vectors_and_transfer_rerun_only_what_changed(tmp_path):
    labels = np.arange(200) % 2
    table = pd.DataFrame({"text": [f"Text {n}" for n in range(200)], "label": labels})
    table.to_csv(tmp_path / "my data.csv", index=False)
    vectors = np.random.default_rng(0).normal(size=(2, 200, 4)) + 3 * labels[:, None]
    np.save(tmp_path / "Mine.npy", vectors)
    shell = Study.at(tmp_path).forking()
    shell.run("layerscope", "init", "study", "--data", "my data.csv", "--model", "Mine.npy")
    study = Study(tmp_path / "study", shell.environment)
    assert "mine" in study.run("layerscope", "plan")
    study.run("dvc", "repro")
    assert set(study.table("probes")["task"]) == {"label"}
    assert study.table("similarity").empty

    table.assign(label=1 - labels).to_csv(study.folder / "flipped.csv", index=False)
    flipped = {"source": "flipped.csv", "test_only": True}
    study.set({"corpora.flipped": flipped, "transfer": {"flipped": {"trained_on": "main"}}})
    assert not {"embed@mine-main", "probe@mine-main"} & study.stages_run()
    scores = study.table("transfer").query("tested_on == 'flipped' and metric == 'auroc'")
    assert scores["verdict"].item() == "below chance"
    study.commit()
    assert study.stages_run() == ALWAYS_RUN

    np.save(study.folder / "data/shared/mine.npy", vectors[:, ::-1])
    assert {"embed@mine-flipped", "transfer@flipped", "report"} <= study.stages_run()

    study.set({"corpora.flipped.test_only": False, "transfer": {}})
    study.run("dvc", "repro")
    assert not (study.folder / "reports/generated/tables/transfer.csv").exists()
    assert not (study.folder / "data/derived/results/transfer/flipped").exists()


def test_init_on_tagged_words_embeds_no_sentence(models, tmp_path):
    lines = (f"The O\nbaker{n} B-PER\nleft O\nRome B-LOC\n\n" for n in range(80))
    (tmp_path / "ner.conll").write_text("".join(lines))
    (tmp_path / "bare.txt").write_text("Nothing here has a label.\n")
    shell = Study.at(tmp_path).forking()
    init = ("layerscope", "init", "study", "--model", str(models / "bert"), "--data")
    assert "no label to probe" in shell.run(*init, "bare.txt", fails=True)
    assert not (tmp_path / "study").exists()
    shell.run(*init, "ner.conll")
    study = Study(tmp_path / "study", shell.environment)
    study.run("dvc", "repro")
    assert set(study.table("probes")["task"]) == {"tags", "tags.spans"}
    assert not list((study.folder / "data/derived/embeddings/main/bert").glob("*.npy"))
    tagged = study.run("layerscope", "predict", "bert", "../ner.conll", "--task", "tags")
    assert "0,Rome,B-LOC" in tagged
