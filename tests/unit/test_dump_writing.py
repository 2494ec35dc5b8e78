"""A dump is written once and in place, and a broken run ends with the bytes of an unbroken one."""

import os
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from benchmarks.cuda_stand_in import as_if_cuda
from pipeline.doctor.random_dump import RandomCorpus
from pipeline.doctor.random_models import SMALL_ENCODER, random_model, random_sentences
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Tokens
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors import filling
from pipeline.vectors.draft import Draft
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.job import EmbedJob

RUNTIME = RuntimeSettings(device="cpu", batch_tokens=200)
# Some of the random sentences are longer than this, and are read in two windows.
SHAPE = SMALL_ENCODER | {"num_hidden_layers": 1, "max_position_embeddings": 36}
POOLINGS = ("cls", "mean", "max")


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def device(request):
    with as_if_cuda() if request.param == "cuda" else nullcontext():
        yield


class Dumper:
    """A random model and a corpus of several shards, with one sentence that has no tokens."""

    def __init__(self, folder, sentences=None):
        self.network, card = random_model(SHAPE)
        self.extractor = Extractor(LanguageModel(self.network, card, RUNTIME))
        self.corpus = RandomCorpus(folder, card, sentences or [*random_sentences(500), Tokens([])])

    def dump(self):
        folder = self.corpus.embed(self.extractor, RUNTIME, POOLINGS).folder
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    def array(self, name):
        return np.load(self.corpus.folder / f"dump/{name}.npy")

    def by_hand(self, sentence):
        """The last layer of each of a sentence's tokens, from transformers alone."""
        ids = sentence.ids
        windows = [ids] if len(ids) <= 34 else [ids[: len(ids) // 2], ids[len(ids) // 2 :]]
        with torch.no_grad():
            states = [self.network(torch.tensor([[2, *window, 3]]))[0] for window in windows]
        return torch.cat([window[0, 1:-1] for window in states]).numpy()

    def break_in_second_shard(self, monkeypatch):
        """Runs until the second shard has written some rows, and returns the draft's folder."""
        drafts = []

        def write(draft, name, rows, vectors, real=Draft.write):
            if len(list(draft.folder.parent.glob("*.kept"))) > 1:
                drafts.append(draft.folder)
            if len(drafts) > 2:
                raise KeyboardInterrupt
            real(draft, name, rows, vectors)

        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Draft, "write", write)
            self.dump()
        return drafts[0]


@pytest.fixture
def dumper(tmp_path):
    return Dumper(tmp_path)


def test_every_row_is_in_its_place_and_is_written_once(dumper, monkeypatch):
    written = []
    inodes = {}

    def write(draft, name, rows, vectors, real=Draft.write):
        real(draft, name, rows, vectors)
        inodes[name] = draft.path(name).stat().st_ino
        written.extend(rows if name == "mean_01" else [])

    monkeypatch.setattr(Draft, "write", write)
    dumper.dump()
    assert sorted(written) == list(range(1, 501))
    assert (dumper.corpus.folder / "dump/mean_01.npy").stat().st_ino == inodes["mean_01"]
    assert not dumper.array("mean_01")[0].any()
    states = [dumper.by_hand(sentence) for sentence in dumper.corpus.sentences[1::7]]
    for name, pool in (("mean_01", np.mean), ("max_01", np.max)):
        expected = [pool(tokens, axis=0) for tokens in states]
        np.testing.assert_allclose(dumper.array(name)[1::7], expected, rtol=1e-3, atol=1e-5)


def test_a_broken_run_resumes_to_the_same_bytes(dumper, monkeypatch, capsys):
    unbroken = dumper.dump()
    dumper.break_in_second_shard(monkeypatch)
    assert dumper.dump() == unbroken
    assert "resuming with 1 of" in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["zeros", "cut", "gone"])
def test_rows_that_a_power_cut_lost_are_computed_again(dumper, monkeypatch, capsys, damage):
    unbroken = dumper.dump()
    file = dumper.break_in_second_shard(monkeypatch) / "max_00.npy"
    content = file.read_bytes()
    file.unlink()
    if damage != "gone":
        file.write_bytes(content[:128] + bytes(len(content) - 128 - 2 * (damage == "cut")))
    assert dumper.dump() == unbroken
    assert "is damaged and will be recomputed" in capsys.readouterr().err


def test_a_resumed_run_never_writes_through_a_link(dumper, monkeypatch, tmp_path):
    os.link(dumper.break_in_second_shard(monkeypatch) / "mean_01.npy", tmp_path / "in_dvc")
    before = (tmp_path / "in_dvc").read_bytes()
    dumper.dump()
    assert (tmp_path / "in_dvc").read_bytes() == before


def scale_one_token(dumper, token, factor):
    """Multiplies the last layer's states of one token."""
    ids = []
    dumper.network.embeddings.word_embeddings.register_forward_hook(
        lambda _, inputs, output: ids.append(inputs[0])
    )
    dumper.network.encoder.layer[-1].output.register_forward_hook(
        lambda _, inputs, output: torch.where(ids[-1][..., None] == token, factor * output, output)
    )


def test_only_a_row_that_overflows_is_wide_and_it_resumes(dumper, monkeypatch, capsys):
    sentences = dumper.corpus.sentences
    scale_one_token(dumper, 77, 1e6)
    unbroken = dumper.dump()
    assert (dumper.array("max_00").dtype, dumper.array("max_01").dtype) == ("float16", "float32")
    assert "max_01" in capsys.readouterr().err
    overflows = np.array([77 in sentence.ids for sentence in sentences])
    expected = [dumper.by_hand(sentences[row]).max(0) for row in np.flatnonzero(overflows)]
    np.testing.assert_allclose(dumper.array("max_01")[overflows], expected, rtol=1e-4, atol=1)
    others = dumper.array("max_01")[~overflows]
    np.testing.assert_array_equal(others, others.astype(np.float16))

    dumper.break_in_second_shard(monkeypatch)
    assert dumper.dump() == unbroken
    assert "damaged" not in capsys.readouterr().err


def test_a_value_that_is_not_finite_is_refused(dumper):
    scale_one_token(dumper, 77, np.nan)
    with pytest.raises(InputError, match="not finite"):
        dumper.dump()


def test_a_workers_shard_is_copied_in_and_removed_while_the_others_run(dumper, monkeypatch):
    unbroken = dumper.dump()
    left_beside_draft = []

    def run_jobs(jobs, hold, runtime, title, model_bytes, collect, sizes):
        for key, job in jobs.items():
            assert isinstance(job, EmbedJob)
            hold.under(key).write_shard(job)
            collect(key)
            left_beside_draft.extend(hold.under(key).path.glob("*.npy"))
        return {key: hold.under(key) for key in jobs}

    monkeypatch.setattr(filling, "run_jobs", run_jobs)
    on_cluster = RUNTIME.model_copy(update={"cluster": "tcp://localhost:1"})
    folder = dumper.corpus.embed(dumper.extractor, on_cluster, POOLINGS).folder
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == unbroken
    assert left_beside_draft == []


def test_shards_with_the_same_tokens_all_get_their_rows(tmp_path):
    dumper = Dumper(tmp_path, [Tokens(list(range(10, 40)))] * 700)
    dumper.dump()
    expected = dumper.by_hand(dumper.corpus.sentences[0]).mean(0)
    np.testing.assert_allclose(dumper.array("mean_01"), [expected] * 700, rtol=1e-3, atol=1e-5)
