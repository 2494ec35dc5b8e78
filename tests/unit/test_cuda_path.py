"""The code path for CUDA, run on the CPU by a stand-in: right vectors, and nothing that stalls."""

import threading
from unittest.mock import patch

import numpy as np
import pytest
import torch

from benchmarks.cuda_stand_in import Stalls, as_if_cuda
from pipeline import api
from pipeline.analyses.probing.compute import runner
from pipeline.corpora.sample.grammar import generate
from pipeline.doctor.random_models import (
    SMALL_DECODER,
    SMALL_ENCODER,
    random_model,
    random_sentences,
)
from pipeline.models import pack_attention
from pipeline.models.batching import Batcher
from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame
from pipeline.runtime.cuda import tf32_products
from pipeline.runtime.device import expects_gpu
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors import delivery
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.sharding import cut_shards
from tests.in_process import page, run_study, table_file
from tests.oracles import one_at_a_time, relative_error
from tests.study import PROBES_ALONE
from tests.unit.test_fast_paths import batch_of, built
from tests.unit.test_large_models import load, record_passes
from tests.unit.test_probes import fitted, planted_layers

SENTENCES = [sentence.text for sentence in generate(120, 1) if len(sentence.text) < 60]
LAYERS = {"residual": [0, 1, 2, 3]}


@pytest.fixture(autouse=True)
def cuda():
    with as_if_cuda():
        yield


def extractor_of(shape, dtype=torch.float32, tf32=False, **runtime):
    network, card = random_model(shape, dtype)
    return Extractor(LanguageModel(network, card, RuntimeSettings(device="cpu", **runtime)), tf32)


def embed(extractor, sentences):
    frame = Frame.from_card(extractor.model.card, bos=True)
    (stack,) = extractor(sentences, frame, ["mean"], LAYERS).values()
    return stack


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "gpt_neox", "llama", "t5"])
def test_vectors_equal_transformers(models, family, capsys):
    expected = one_at_a_time(models / family, SENTENCES)
    for pooling in ("mean", "max", "last"):
        actual = api.embed(models / family, SENTENCES, pooling, tf32=False)
        assert relative_error(actual, expected[pooling]) < 1e-4
    halved = api.embed(models / family, SENTENCES, "mean", precision="bfloat16")
    assert np.linalg.norm(halved - expected["mean"]) < 0.02 * np.linalg.norm(expected["mean"])
    assert "runs plainly" not in capsys.readouterr().err


@pytest.mark.parametrize("template", [0, 24, 100])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [SMALL_ENCODER, SMALL_DECODER], ids=["encoder", "decoder"])
def test_a_batch_calls_attention_once_a_layer_and_never_waits(shape, dtype, template, capsys):
    sentences = random_sentences(60, template)
    extractor = extractor_of(shape, dtype, batch_tokens=500)
    embed(extractor, sentences)
    passes = record_passes(extractor.model)
    with Stalls() as stalls:
        actual = embed(extractor, sentences)
    assert len(passes) >= 3
    assert stalls.attention_calls == 3 * len(passes)
    assert stalls.waits == []
    assert "runs plainly" not in capsys.readouterr().err

    plain = extractor_of(shape, dtype, fast_paths=False)
    with Stalls() as stalls:
        expected = embed(plain, sentences)
    assert stalls.waits, "the count must be able to see a wait"
    assert relative_error(actual, expected) < (1e-5 if dtype == torch.float32 else 2e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("template", [0, 24])
def test_the_loop_runs_on_tensors_that_have_no_values(dtype, template, monkeypatch):
    """On the meta device, reading any value raises an error, however deep in torch."""
    extractor = extractor_of(SMALL_DECODER, dtype, batch_tokens=400)
    model = extractor.model
    _ = model.layout
    model.device = torch.device("meta")
    model.network.to(model.device)
    copied = []
    monkeypatch.setattr(model.batcher, "_run_checked_pack", model.batcher._run_pack)
    monkeypatch.setattr(pack_attention.FlashChecks, "_find_fault", lambda *_: None)
    monkeypatch.setattr(delivery, "HostCopy", lambda tensors: copied.append(tensors[0]))
    monkeypatch.setattr(delivery.Delivery, "_receive", lambda *_: None)
    arguments = (random_sentences(60, template), Frame.from_card(model.card, bos=True))
    with patch("pipeline.runtime.cuda.CUDA_TYPES", {"meta"}):
        extractor.stream(*arguments, ["mean", "end"], {"mlp": [1, 2]}, "float16", None)
    assert {(stack.dtype, stack.device.type) for stack in copied} == {(torch.float16, "meta")}
    assert sum(stack.shape[1] for stack in copied) == 2 * 60


def test_a_text_too_long_for_a_row_is_still_right():
    shape = SMALL_DECODER | {"max_position_embeddings": 2048}
    for template in (0, 24):
        sentences = random_sentences(100, template)
        sentences[3] = sentences[3]._replace(ids=list(range(5, 905)) + [7] * 200)
        expected = embed(extractor_of(shape, fast_paths=False), sentences)
        assert relative_error(embed(extractor_of(shape), sentences), expected) < 1e-5


def attend_across_sequences(query, key, value, **options):
    repeats = query.shape[1] // key.shape[1]
    inputs = (query, key.repeat_interleave(repeats, 1), value.repeat_interleave(repeats, 1))
    by_head = [tensor.transpose(0, 1) for tensor in inputs]
    return torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(0, 1)


def refuse(*arguments, **options):
    raise RuntimeError("USE_FLASH_ATTENTION was not enabled for build.")


@pytest.mark.parametrize("kernel", [attend_across_sequences, refuse])
def test_a_wrong_or_missing_flash_kernel_is_left_out_aloud(kernel, monkeypatch, capsys):
    sentences = random_sentences(40)
    expected = embed(extractor_of(SMALL_DECODER, torch.bfloat16), sentences)
    monkeypatch.setattr(pack_attention, "varlen_attn", kernel)
    extractor = extractor_of(SMALL_DECODER, torch.bfloat16)
    assert relative_error(embed(extractor, sentences), expected) < 2e-2
    assert capsys.readouterr().err.count("so attention runs plainly") == 1
    assert extractor.model.batcher.is_packing


@torch.no_grad()
def test_checks_run_few_tokens_in_float32_and_one_batch_in_bfloat16():
    model = extractor_of(SMALL_DECODER, torch.bfloat16).model
    _ = model.layout
    tokens = {torch.float32: 0, torch.bfloat16: 0}

    def count(module, inputs, output):
        tokens[output.dtype] += output.shape[0] * output.shape[1]

    model.network.get_input_embeddings().register_forward_hook(count)
    for lengths in ([40] + [20] * 200, [30] * 140, [25] * 170):
        model.states(batch_of(*lengths))
    assert tokens[torch.float32] == 2 * (40 + 4)
    assert tokens[torch.bfloat16] < 4040 + 4200 + 4250 + 1.11 * 4040


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_a_fault_far_into_a_pack_is_caught_under_tf32_and_bfloat16(dtype, monkeypatch, capsys):
    def wrong_when_far(*args, right=Batcher._run_pack):
        return [torch.cat([state[:200], 1.01 * state[200:]]) for state in right(*args)]

    monkeypatch.setattr(Batcher, "_run_pack", wrong_when_far)
    model = built("bert")
    model.network.to(dtype)
    with model.with_tf32(True):
        model.states(batch_of(9, 8, 7))
        assert model.batcher.is_packing
        model.states(batch_of(*[9, 8, 7] * 10))
    assert not model.batcher.is_packing
    assert "runs plainly" in capsys.readouterr().err


def test_tf32_is_the_default_within_its_tolerance_and_can_be_refused(models):
    expected = one_at_a_time(models / "llama", SENTENCES)["mean"]
    error = np.linalg.norm(api.embed(models / "llama", SENTENCES) - expected, axis=(1, 2))
    spread = np.linalg.norm(expected - expected.mean(1, keepdims=True), axis=(1, 2))
    assert 1e-4 < (error / spread).max() < 0.01
    assert relative_error(api.embed(models / "llama", SENTENCES, tf32=False), expected) < 1e-5
    assert torch.backends.cuda.matmul.fp32_precision != "tf32"


@pytest.mark.parametrize("tf32", [True, False])
def test_the_methods_say_whether_tf32_was_used(models, here, tf32):
    source = table_file("texts.csv", text=SENTENCES, label=[len(t) % 2 for t in SENTENCES])
    params = PROBES_ALONE | {"embed.tf32": tf32, "probe.folds": 0}
    params["models"] = {"llama": {"source": str(models / "llama")}}
    run_study(params | {"corpora": {"main": {"source": source}}, "runtime.device": "cpu"})
    assert ("ran in float32 with TF32 products." in page()) == tf32
    assert ("ran in float32." in page()) != tf32


def test_a_model_that_magnifies_rounding_gets_exact_float32(capsys):
    def magnifying(tf32):
        extractor = extractor_of(SMALL_DECODER, tf32=tf32)
        # Attention scores in the thousands turn on their last digits.
        for block in extractor.model.network.layers:
            block.self_attn.q_proj.weight.data *= 30_000
        return extractor

    sentences = random_sentences(40)
    np.testing.assert_array_equal(*(embed(magnifying(tf32), sentences) for tf32 in (True, False)))
    assert "TF32 would blur" in capsys.readouterr().err


@pytest.mark.parametrize("setting", ["none", "ieee", "tf32"])
def test_the_users_own_tf32_setting_neither_leaks_in_nor_is_lost(setting, models):
    matmul = torch.backends.cuda.matmul
    with tf32_products(torch.device("cpu"), False):
        model = load(models / "gpt2", head=True)
        ids = torch.tensor(batch_of(9))
        expected = model.logits(ids)
        matmul.fp32_precision = setting
        assert torch.equal(model.logits(ids), expected)
        assert matmul.fp32_precision == setting


def test_the_next_batch_runs_while_the_last_is_written():
    extractor = extractor_of(SMALL_ENCODER, batch_tokens=300)
    arguments = (
        random_sentences(80),
        Frame.from_card(extractor.model.card, True),
        ["mean"],
        LAYERS,
    )
    extractor(*arguments)
    passes = []
    second_pass = threading.Event()

    def count(*_):
        passes.append(1)
        if len(passes) == 2:
            second_pass.set()

    def write_slowly(*_):
        assert second_pass.wait(30)
        raise OSError("The disk is full.")

    extractor.model.network.register_forward_hook(count)
    with pytest.raises(OSError, match="full"):
        extractor.stream(*arguments, "float16", write_slowly)
    assert len(passes) == 3, "the host runs two batches ahead, and no further"


def test_the_next_layers_are_read_while_these_are_probed(monkeypatch):
    planted = planted_layers()
    expected = fitted(*planted, 3).tested["linear", "task"]
    monkeypatch.setattr(runner, "_GPU_FLOATS", 1)
    reading = {layer: threading.Event() for layer in range(4)}

    def load_stack(self, division, layers, real=runner.TaskRunner._load_stack):
        reading[layers[0]].set()
        return real(self, division, layers)

    def probe_stack(self, division, layers, *others, real=runner.TaskRunner._probe_stack):
        assert reading[min(layers[0] + 1, 3)].wait(30)
        return real(self, division, layers, *others)

    monkeypatch.setattr(runner.TaskRunner, "_load_stack", load_stack)
    monkeypatch.setattr(runner.TaskRunner, "_probe_stack", probe_stack)
    actual = fitted(*planted, 3).tested["linear", "task"]
    np.testing.assert_allclose(actual.bits, expected.bits, atol=0.03)


def test_a_gpus_shards_fill_their_batches():
    random = np.random.default_rng(0)
    tokens = random.integers(5, 41, 200_000)
    parts = list(
        cut_shards(random.permutation(200_000), np.ones_like(tokens), tokens, 10**5, 16_384)
    )
    batches = np.array([tokens[part].sum() / 16_384 for part in parts])
    assert len(parts) > 5
    assert (batches / np.ceil(batches))[:-1].min() > 0.9


def test_slurm_jobs_are_cut_for_a_gpu_if_they_ask_for_one():
    assert expects_gpu(RuntimeSettings(cluster="slurm", slurm={"queue": "gpu"}))
    assert not expects_gpu(RuntimeSettings(cluster="slurm", slurm={"queue": "short"}))
    assert expects_gpu(RuntimeSettings(device="mps"))
