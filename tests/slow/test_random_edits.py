"""A study's tables follow from its final state alone, whatever was done to it on the way."""

import fnmatch
import os
import shutil
import subprocess
from random import Random

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.stored import read_corpus
from pipeline.store.params import read_params
from tests.integration.test_faults import KILL, change_activation, run_with_fault
from tests.study import USERS_FILES, Study
from tests.tiny_models import save_model

pytestmark = pytest.mark.slow

SEEDS = [int(seed) for seed in os.environ.get("LAYERSCOPE_TEST_SEEDS", "0").split()]
RATINGS = "data/results/ratings.csv"


class Researcher:
    """Each public method is one edit."""

    def __init__(self, folder, random):
        self.random, self.mine = random, {}
        self.study = Study.create(folder / "study").shrink(a="ckpt/a", b="ckpt/b").forking()
        self.corpus = {"source": RATINGS, "mean_of": {"size": "x*", "weight": "y*"}}
        self.study.set({"corpora.main": self.corpus, "similarity.measures": ["cka"]})
        self.study.set({"tasks.max_examples": "auto", "probe.mlp": True, "embed.layers": [1]})
        self.names = ["a", "b"]
        for seed, name in enumerate("abc"):
            save_model("bert", self.study.folder / "ckpt" / name, seed, layers=1)
        self.rewrite_the_corpus()

    def _checkpoint(self):
        return self.study.folder / "ckpt" / self.random.choice(self.names)

    def _name_models(self):
        self.study.set({"models": {name: {"source": f"ckpt/{name}"} for name in self.names}})

    def reorder_keys(self):
        self.names.reverse()
        self._name_models()
        self.corpus["mean_of"] = dict(reversed(self.corpus["mean_of"].items()))
        self.study.set({"corpora.main": self.corpus})

    def swap_a_model(self):
        (unused,) = set("abc") - set(self.names)
        self.names[self.random.randrange(2)] = unused
        self._name_models()

    def replace_weights(self):
        save_model("bert", self._checkpoint(), self.random.randrange(3, 1000), layers=1)

    def copy_the_study_and_replace_weights(self):
        command = self.random.choice(["cp -a", "cp -rL", "mv"])
        copy = self.study.folder.with_name(f"{self.study.folder.name}+")
        subprocess.run([*command.split(), self.study.folder, copy], check=True)
        self.study = Study(copy, self.study.environment)
        self.replace_weights()

    def kill_embed_and_change_the_config(self):
        checkpoint = self._checkpoint()
        self.study.run("dvc", "repro", f"tokenize@{checkpoint.name}-main")
        run_with_fault(self.study, "embed", KILL, arguments=(checkpoint.name, "main"))
        change_activation(checkpoint)

    def average_other_columns(self):
        means = self.corpus["mean_of"]
        means["size"] = self.random.choice(sorted({"x*", "x1", "y1"} - {means["size"]}))
        self.study.set({"corpora.main": self.corpus})

    def rewrite_the_corpus(self):
        texts = [s.text for s in generate(1200, self.random.randrange(1000)) if len(s.text) < 70]
        ratings = {
            name: [len(text) + self.random.gauss(0, 5) for text in texts]
            for name in ("x1", "x2", "y1", "y2")
        }
        table = pd.DataFrame({"text": texts} | ratings)
        self.mine |= self.study.write({RATINGS: table.to_csv(index=False)})

    def add_and_remove_rows(self):
        table = pd.read_csv(self.study.folder / RATINGS)
        added = table.sample(5, random_state=self.random.randrange(1000))
        table = pd.concat([table, added.assign(text="So " + added["text"])], ignore_index=True)
        table = table.drop(self.random.randrange(len(table)))
        self.mine |= self.study.write({RATINGS: table.to_csv(index=False)})

    def add_a_seed_and_a_measure(self):
        self.study.set({"probe.seeds": 3, "similarity.measures": ["cka", "svcca"]})

    def add_a_layer(self):
        self.study.set({"embed.layers": ...})

    def lose_some_kept_work(self):
        for piece in sorted(self.study.folder.glob("data/derived/scratch/kept/**/*")):
            if piece.is_file() and self.random.random() < 0.3:
                content = piece.read_bytes()
                # It may be a hard link to an output, which is not to be damaged.
                piece.unlink()
                piece.write_bytes(content[:-1])

    def switch_the_mlp(self):
        mlp = read_params(self.study.folder / "params.yaml")["probe"]["mlp"]
        self.study.set({"probe.mlp": not mlp})

    def keep_files_in_the_study(self):
        self.mine |= self.study.write(USERS_FILES)


EDITS = [name for name in vars(Researcher) if not name.startswith("_")]


def assert_is_current(researcher):
    """After every run, since a later edit may recompute a stale result and so hide it."""
    folder = researcher.study.folder
    for name in researcher.names:
        dump = folder / "data/derived/embeddings/main" / name
        expected = api.embed(
            folder / "ckpt" / name, pd.read_parquet(dump / "index.parquet")["text"]
        )
        np.testing.assert_allclose(np.load(dump / "cls_01.npy"), expected[1], rtol=1e-3, atol=1e-4)
    ratings = pd.read_csv(folder / RATINGS)
    columns = ratings[fnmatch.filter(ratings, researcher.corpus["mean_of"]["size"])]
    labels = [float(s.labels["size"]) for s in read_corpus(folder / "data/derived/corpora/main")]
    np.testing.assert_allclose(labels, columns.mean(axis=1))
    assert researcher.study.read(researcher.mine) == researcher.mine


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_gives_the_tables_of_a_fresh_run(seed, tmp_path):
    random = Random(seed)
    researcher = Researcher(tmp_path, random)
    researcher.study.run("dvc", "repro")
    researcher.study.commit()
    edits = random.sample(EDITS, len(EDITS))
    while edits:
        for _ in range(min(len(edits), random.randint(3, 5))):
            print(edit := edits.pop())
            getattr(researcher, edit)()
        print(command := random.choice(["dvc repro", "dvc exp run"]))
        researcher.study.run(*command.split())
        assert_is_current(researcher)

    study, fresh = researcher.study, Study.create(tmp_path / "fresh")
    shutil.copytree(study.folder / "ckpt", fresh.folder / "ckpt")
    fresh.write(study.read(["params.yaml", RATINGS]))
    fresh.run("dvc", "repro")
    assert {"size", "weight"} == set(fresh.table("comparisons")["task"])
    for folder in ("data/derived/embeddings", "data/derived/results", "reports"):
        found = {n: data for n, data in study.contents(folder).items() if n not in USERS_FILES}
        assert found == fresh.contents(folder)
