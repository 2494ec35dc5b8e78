"""A spreadsheet with an overlong sentence, through DVC."""

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from tests.oracles import relative_error

pytestmark = pytest.mark.slow


def test_a_spreadsheet_is_probed_and_relabelled_without_embedding_again(study, models):
    texts = [*(sentence.text for sentence in generate(99, 0)), "word " * 600]
    table = pd.DataFrame({"Sentence": texts, "Label": ["None", "007"] * 50})
    table["score"] = [len(text) + 0.5 for text in texts]
    table.to_excel(study.folder / "mine.xlsx", index=False)
    study.set({"corpora.main.source": "mine.xlsx", "probe.tasks": "all", "models.gpt2": ...})
    study.set({"embed.parquet": True, "embed.precision": "bfloat16"})
    assert "tokenize.too_long" in study.run("dvc", "repro", fails=True)

    study.set({"tokenize.too_long": "drop"})
    study.run("dvc", "repro")
    assert study.table("warnings")["message"].str.startswith("1 sentences were dropped").any()
    kinds = study.table("tasks").set_index("task")["kind"]
    assert kinds.to_dict() == {"label": "classification", "score": "regression"}
    dump = study.folder / "data/derived/embeddings/main/bert"
    index, vectors = pd.read_parquet(dump / "index.parquet"), np.load(dump / "mean_02.npy")
    assert list(index["kept"]) == [True] * 99 + [False]
    as_table = np.stack(pd.read_parquet(dump / "mean.parquet")["layer_2"])
    np.testing.assert_array_equal(as_table, vectors)
    exact = api.embed(models / "bert", index["text"][:99], pooling="mean")[2]
    assert 1e-3 < relative_error(vectors[:99], exact) < 0.1

    table["Label"] = list("abcd") * 25
    table.to_excel(study.folder / "mine.xlsx", index=False)
    rerun = {"prepare@main", "probe@bert-main", "report"}
    assert study.stages_run() == rerun
