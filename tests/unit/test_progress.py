"""Progress bars count tokens, answers, pairs or sentences, and move within a shard."""

from contextlib import nullcontext
from itertools import pairwise

import pytest
from tqdm import tqdm

from benchmarks.cuda_stand_in import as_if_cuda
from pipeline import api
from pipeline.models.quiet_loading import quiet_transformers
from pipeline.runtime import jobs
from pipeline.runtime.progress import advance_work, counted, progress, share_of_work
from pipeline.store.cache import Cache
from tests.unit.test_dump_writing import RUNTIME, Dumper


@pytest.fixture
def counts(monkeypatch):
    """Each count that a bar reaches."""
    reached = []

    def update(bar, step=1, real=tqdm.update):
        real(bar, step)
        reached.append(bar.n)

    monkeypatch.setattr(tqdm, "update", update)
    return reached


def largest_step(counts):
    return max(after - before for before, after in pairwise([0, *counts]))


def test_nested_shares_divide_a_piece_and_a_failed_one_can_be_tried_again(counts):
    with progress("work", 300, "token") as bar:
        with counted(bar, 100):
            with share_of_work(0):
                advance_work(1)
            with pytest.raises(MemoryError), share_of_work(1, 2):
                advance_work(1, 5)
                raise MemoryError
            with share_of_work(1, 2):
                for _ in range(2):
                    advance_work(1, 2)
            advance_work(7)
        with counted(bar, 200):
            pass
    assert counts == [10, 25, 50, 100, 300]


@pytest.mark.parametrize("device", [nullcontext, as_if_cuda])
def test_embedding_counts_tokens_a_batch_at_a_time(tmp_path, counts, capsys, device):
    with device():
        dumper = Dumper(tmp_path)
        dumper.dump()
    tokens = sum(len(sentence.ids) for sentence in dumper.corpus.sentences)
    assert counts[-1] == tokens
    assert largest_step(counts) <= 1.1 * RUNTIME.batch_tokens
    last_bar = capsys.readouterr().err.split("\r")[-1]
    assert " tokens [" in last_bar and last_bar.endswith(", 00:00 left]\n")


def test_a_resumed_run_starts_from_the_finished_and_the_reused_work(tmp_path, counts, capsys):
    def job(folder):
        (folder / "done").touch()

    hold = Cache(tmp_path)
    jobs.run_jobs({"first": job}, hold, RUNTIME, "embed")
    counts.clear()
    sizes = jobs.WorkSizes("token", {"first": 30, "second": 50}, reused=20)
    jobs.run_jobs({"first": job, "second": job}, hold, RUNTIME, "embed", sizes=sizes)
    assert "50/100 tokens" in capsys.readouterr().err
    assert counts == [100]


def run_counted(work):
    with progress("work", 1000, "") as bar, counted(bar, 1000):
        work()


def test_generating_moves_with_each_token(models, counts):
    run_counted(lambda: api.generate(models / "gpt2", ["The cat", "A dog ran"], max_new_tokens=10))
    assert largest_step(counts) == 100


@pytest.mark.parametrize("model", ["gpt2", "bert"])
def test_surprisal_moves_with_each_batch(models, counts, model):
    sentences = [f"{number} " + "the cat sat " * (2 + number % 3) for number in range(160)]
    run_counted(lambda: api.surprisal(models / model, sentences))
    assert largest_step(counts) < 400


def test_patching_moves_with_each_layer(models, counts):
    prompts = (["the cat sat on"], ["the dog sat on"], [(" the", " a")])
    run_counted(lambda: api.patch(models / "gpt2", *prompts))
    assert largest_step(counts) <= 500


def test_a_quick_load_shows_no_bar(models, capsys):
    from transformers import AutoModel

    with quiet_transformers([], progress=True):
        AutoModel.from_pretrained(models / "bert")
    assert "Loading weights" not in capsys.readouterr().err
