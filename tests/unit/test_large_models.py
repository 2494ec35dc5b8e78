"""Half precision, offloading, running out of memory, and tokenizers that need care."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.probing.compute import runner
from pipeline.analyses.similarity.compute import tiles
from pipeline.analyses.surprisal.compute.causal import CausalScorer
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.placing import Placement
from pipeline.models.sites import Site
from pipeline.models.variants import Variant, lenses
from pipeline.runtime import device
from pipeline.runtime.settings import RuntimeSettings
from tests.architectures import save
from tests.in_process import run_study, table_file
from tests.oracles import one_at_a_time, relative_error
from tests.study import PROBES_ALONE
from tests.unit.test_fast_paths import SENTENCES, batch_of
from tests.unit.test_probes import fitted, planted_layers


def load(folder, runtime=None, **options):
    """Loads a model on the CPU. `runtime` holds further keys of the params' `runtime`."""
    runtime = RuntimeSettings.parse({"device": "cpu"} | (runtime or {}))
    return LanguageModel.load(Checkpoint(str(folder)), runtime, **options)


def record_passes(model):
    """Returns a list, to which the shape of the ids of each later pass is appended."""
    passes = []
    model.network.get_input_embeddings().register_forward_hook(
        lambda _, inputs, output: passes.append(tuple(inputs[0].shape))
    )
    return passes


@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "qwen3_moe", "gemma3"])
@torch.no_grad()
def test_bfloat16_fills_one_pass(name, tmp_path, capsys):
    folder = save(name, tmp_path, "bfloat16")
    batch = batch_of(12, 9, 9, 5, 2)
    model = load(folder, precision="bfloat16")
    assert model.card.causal == (name != "bert")
    actual = torch.stack(model.states(batch))
    passes = record_passes(model)
    assert actual.dtype == torch.bfloat16
    exact = torch.stack(load(folder).states(batch))
    assert (actual - exact).norm() < 0.03 * exact.norm()
    model.states(batch)
    assert passes == [(1, 37)]
    assert "runs plainly" not in capsys.readouterr().err


@torch.no_grad()
def test_rounding_does_not_hide_a_fault_from_the_check(tmp_path, capsys):
    """One token past the window changes the vectors by less than bfloat16 does."""
    model = load(save("mistral", tmp_path, "bfloat16"), precision="bfloat16")
    model.states(batch_of(8, 3))
    assert "runs plainly" not in capsys.readouterr().err
    model.states(batch_of(9, 2))
    assert "runs plainly" in capsys.readouterr().err


def test_surprisal_fills_its_batch(models):
    texts = [tuple(ids) for ids in batch_of(*[12] * 200)]
    model = load(models / "llama", {"batch_tokens": 4096}, head=True)
    scorer = CausalScorer(model, None)
    plain = load(models / "llama", {"fast_paths": False}, head=True)
    scorer(texts)
    passes = record_passes(model)
    np.testing.assert_allclose(scorer(texts), CausalScorer(plain, None)(texts), atol=1e-4)
    assert len(passes) == 1


def test_surprisal_takes_a_precision(models, capsys):
    exact = api.surprisal(models / "llama", SENTENCES, precision="float32")["surprisal"]
    rough = api.surprisal(models / "llama", SENTENCES, precision="bfloat16")["surprisal"]
    assert 0 < ((rough - exact) / exact).abs().max() < 0.02
    assert "runs plainly" not in capsys.readouterr().err


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["llama", "bert", "mixtral", "t5"])
def test_an_offloaded_model_gives_the_same_vectors(name, precision, tmp_path, capsys):
    folder = save(name, tmp_path)
    batch = batch_of(9, 6, 2)
    model = load(folder, {"max_memory": {"cpu": "10KB"}}, precision=precision)
    assert any(weight.is_meta for weight in model.network.parameters())
    with torch.inference_mode():
        actual = model.states(batch)
        expected = load(folder, precision=precision).states(batch)
    torch.testing.assert_close(actual, expected)
    stderr = capsys.readouterr().err
    assert "Offloaded parts are read again" in stderr
    assert "runs plainly" not in stderr


@pytest.mark.parametrize("name", ["rwkv", "deberta-v2"])
def test_a_model_that_fits_nowhere_says_so(name, tmp_path):
    with pytest.raises(ValueError, match=r"does not fit.*`runtime.max_memory`"):
        load(save(name, tmp_path), {"max_memory": {"cpu": "1KB"}}).states(batch_of(3))


def test_gpus_are_filled_in_turn_unless_one_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (1000 * (gpu + 1), 9000))
    runtime = RuntimeSettings.parse({"max_memory": {"cpu": "2GB"}})
    for name, limits in (("cuda", {0: 850, 1: 1700}), ("cuda:1", {1: 1700})):
        assert Placement.within(runtime, torch.device(name)).max_memory == limits | {"cpu": 2e9}


def test_no_model_is_loaded_with_kernels_from_the_hub(models, monkeypatch):
    kernel_requests = []
    monkeypatch.setattr(
        transformers.PreTrainedModel,
        "set_use_kernels",
        lambda _, use, *rest: kernel_requests.append(use),
    )
    api.embed(models / "llama", SENTENCES)
    api.surprisal(models / "bert", SENTENCES)
    assert set(kernel_requests) == {False}


def test_probes_go_on_with_fewer_layers_at_a_time(monkeypatch, capsys):
    expected = fitted(*planted_layers(), 3, protocol="paper").tested["linear", "task"]

    def cramped(vectors, layers, *rest, stack=runner.Stack):
        if len(layers) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return stack(vectors, layers, *rest)

    monkeypatch.setattr(runner, "Stack", cramped)
    actual = fitted(*planted_layers(), 3, protocol="paper").tested["linear", "task"]
    np.testing.assert_allclose(actual.bits, expected.bits, atol=0.02)
    assert "probes go on with fewer layers" in capsys.readouterr().err


def test_similarity_keeps_its_cells_when_memory_runs_out(models, here, monkeypatch):
    texts = [f"The dog saw {n} birds." for n in range(100)]
    changes = {"models": {"bert": {"source": str(models / "bert")}}, "similarity.measures": "cka"}
    changes["corpora"] = {"a": {"source": table_file("a.csv", text=texts, label=["a", "b"] * 50)}}
    changes |= PROBES_ALONE | {"probe.folds": 0, "runtime.max_kept": 0}
    expected = run_study(changes).table("similarity")
    calls = []

    def cramped(x, y, measures, compare=tiles.compare):
        calls.append((float(x.centred[0, 0]), float(y.centred[0, 0])))
        if len(calls) == 4:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return compare(x, y, measures)

    monkeypatch.setattr(tiles, "compare", cramped)
    assert run_study(changes).table("similarity").equals(expected)
    assert len(calls) == len(set(calls)) + 1, "only the cell that failed is computed again"


def test_work_that_fits_no_gpu_goes_to_the_cpu_and_then_is_refused():
    def on_cpu(place, share):
        if place.type != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return share

    assert device.within_memory(on_cpu, torch.device("cuda"), "probes") == 1
    with pytest.raises(ValueError, match="One layer is too much for probes"):
        device.within_memory(lambda *_: np.empty(1 << 50), torch.device("cpu"), "probes")


@pytest.mark.skipif(torch.cuda.is_available() or os.name == "nt", reason="it fakes a driver")
@pytest.mark.parametrize("listing", ["GPU 0: NVIDIA H100", "No devices were found"])
def test_the_device_is_printed_and_an_unused_gpu_warned_of(listing, tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {listing}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    device._announce.cache_clear()
    for _ in range(2):
        device.choose_device(RuntimeSettings())
    stderr = capsys.readouterr().err
    assert stderr.count("Device: ") == 1
    assert ("has an NVIDIA GPU, but torch" in stderr) == listing.startswith("GPU")


def copy_with_changes(source, folder, file, **changes):
    """Copies a model to `folder`, and sets keys in one of its JSON files."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    contents = json.loads((folder / file).read_text())
    (folder / file).write_text(json.dumps(contents | changes))
    return folder


@pytest.mark.parametrize("bos", [None, "<past the table>"])
def test_without_a_bos_in_the_tokenizer_the_configs_serves(models, tmp_path, bos):
    folder = copy_with_changes(
        models / "gpt2", tmp_path / "a", "tokenizer_config.json", bos_token=bos
    )
    expected = one_at_a_time(models / "gpt2", SENTENCES)["mean"]
    assert relative_error(api.embed(folder, SENTENCES), expected) < 1e-4

    folder = copy_with_changes(folder, tmp_path / "b", "config.json", bos_token_id=None)
    for call in (api.embed, api.surprisal):
        with pytest.warns(UserWarning, match="has no BOS token"):
            call(folder, SENTENCES)


@pytest.mark.parametrize("call", [api.embed, api.surprisal])
def test_a_token_past_the_embeddings_is_named(models, tmp_path, call):
    folder = shutil.copytree(models / "gpt2", tmp_path / "a")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["blorp"])
    tokenizer.save_pretrained(folder)
    assert len(call(folder, SENTENCES))
    with pytest.raises(ValueError, match="'blorp' was added to the tokenizer"):
        call(folder, ["The blorp sat."])


@pytest.mark.parametrize(("name", "file"), [("deberta-v2", "spm.model"), ("mt5", "spiece.model")])
def test_a_sentencepiece_file_alone_is_a_tokenizer(name, file, tmp_path):
    import sentencepiece

    folder = save(name, tmp_path)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with (folder / file).open("wb") as writer:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES), model_writer=writer, vocab_size=23, minloglevel=2
        )
    vectors = api.embed(folder, SENTENCES, "mean")
    assert len(np.unique(vectors[-1], axis=0)) == len(SENTENCES)


def test_a_tokenizer_of_bytes_is_refused_with_advice_that_works(tmp_path):
    folder = save("t5", tmp_path)
    (folder / "tokenizer.json").unlink()
    transformers.ByT5Tokenizer().save_pretrained(folder)
    with pytest.raises(ValueError, match=r"ByT5Tokenizer.*Vectors computed elsewhere"):
        api.embed(folder, SENTENCES)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_offloaded_model_resumes_and_has_a_lens(precision, tmp_path):
    folder = save("llama", tmp_path)
    scores = []
    for runtime in ({"fast_paths": False}, {"max_memory": {"cpu": "40KB"}}):
        model = load(folder, runtime, head=True, precision=precision)
        variants = [*lenses(model), Variant({Site("residual", 2): torch.neg})]
        scores.append(CausalScorer(model, None)([(2, 7, 8, 9)], variants)[0])
    assert "disk" in model.network.hf_device_map.values()
    np.testing.assert_allclose(*scores, atol=1e-4)
