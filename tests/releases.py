"""Studies with every stage, made and run by the code of each release."""

import io
import shutil
import subprocess
import tarfile

import pandas as pd
import pytest

from pipeline.corpora.sample.grammar import generate
from tests.study import ROOT, Study, made_once, offline_hub
from tests.tiny_models import save_model
from tests.unit.test_surprisal import suite_file

RELEASES = {"0.1.0": "aa7fb86", "0.2.0": "a1bef90"}
PARAMS = {
    "tasks.build": ["SentLen", "TreeDepth", "BShift"],
    "embed.parquet": True,
    # One penalty is fitted faster than a path of them.
    "probe.l2": [0.1],
    "probe.mlp": True,
    "probe.clustering": True,
    "words.models": ["bert"],
    "words.structural_rank": 8,
    "report.figures": ["svg"],
    "finetune": {"tuned": {"base": "bert", "source": "reviews.csv", "epochs": 1, "seeds": 3}},
    "surprisal": {
        "suite": {"model": "gpt2", "source": "toy.json", "suites": "all"},
        "times": {"model": "gpt2", "source": "gaze.csv", "reading_time": "TRT"},
    },
}
ADDED_PARAMS = {
    "0.1.0": {},
    "0.2.0": {
        "models.bert": ...,
        "words.models": ["gpt2"],
        "surprisal.times": ...,
        "tasks.build": ["Tense"],
        "probe.mlp": False,
        "probe.clustering": False,
        "similarity.measures": ["cka"],
        "words.tasks": ["upos"],
        "words.structural": False,
        "corpora.again": {"source": "data/sources/sample.yaml", "test_only": True},
        "transfer": {"again": {"trained_on": "main"}},
        "finetune.tuned": {"base": "gpt2", "source": "gaze.csv", "epochs": 1, "folds": 2},
        "concepts": {"tense": {"model": "gpt2", "corpus": "main", "task": "Tense", "mlp": False}},
        "interventions": {"words": {"concept": "tense", "source": "reviews.csv", "layers": [1]}},
        "report.paper": {"curves": {"figure": "scores", "corpora": "main"}},
    },
}


def unpack(commit, folder):
    """Writes the files of a commit to a folder, or skips the test if git lacks the commit."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the released commit {commit}, which this copy's history lacks")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def write_inputs(folder):
    """Writes a table of labelled texts, a table of reading times and a test suite."""
    sentences = [sentence for sentence in generate(600, 0) if len(sentence.text) < 55]
    reviews = []
    for number, sentence in enumerate(sentences):
        label = "long" if len(sentence.text) > 40 else "short"
        split = ("train", "dev", "train", "test")[number % 4]
        reviews.append({"text": sentence.text, "label": label, "split": split})
    pd.DataFrame(reviews).to_csv(folder / "reviews.csv", index=False)
    gaze = []
    for number, sentence in enumerate(sentences[:60]):
        for word in sentence.words:
            gaze.append({"sentence_id": number, "word": word, "TRT": len(word) + 0.5})
    pd.DataFrame(gaze).to_csv(folder / "gaze.csv", index=False)
    suite_file(folder, "(3;%a%) < (3;%b-x%)")


def released_study(version, shared_folder, models):
    """Gives a study that this release has run and committed. Tests work on copies of it."""

    def make(home):
        unpack(RELEASES[version], home / "code")
        # The released docs' examples name this model, and its layers up to 8.
        save_model("bert", home / "models/bert", layers=8)
        hub = offline_hub(home / "models", home / "hub")
        (home / "hub/models--tiny--bert").rename(
            home / "hub/models--google-bert--bert-base-uncased"
        )
        study = Study.create(home / "study", hub | {"PYTHONPATH": str(home / "code")})
        shutil.copytree(models / "gpt2", study.folder / "checkpoints/gpt2")
        write_inputs(study.folder)
        study.shrink(bert="google-bert/bert-base-uncased", gpt2="checkpoints/gpt2").set(PARAMS)
        study.set(ADDED_PARAMS[version])
        assert study.run("layerscope", "--version").strip() == version
        study.forking().run("dvc", "repro")
        study.commit()
        return study

    return made_once(shared_folder / f"release-{version}", make)
