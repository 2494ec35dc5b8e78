"""No text depends on the others in its batch, in models whose passes look at the whole batch."""

import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.surprisal.compute.causal import CausalScorer
from pipeline.models import language_model
from pipeline.models.language_model import LanguageModel
from pipeline.models.placing import Placement
from pipeline.models.sites import Site
from pipeline.runtime.settings import RuntimeSettings
from tests.architectures import save
from tests.oracles import one_at_a_time, relative_error
from tests.unit.test_fast_paths import SENTENCES, assert_plain, batch_of, built
from tests.unit.test_large_models import load
from tests.unit.test_prompts import pool_by_hand

THRESHOLD = 24
LONGROPE = {
    "original_max_position_embeddings": THRESHOLD,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0] * 4,
        "long_factor": [8.0] * 4,
    },
}


@pytest.fixture(scope="module")
def longrope(tmp_path_factory):
    return save("phi3", tmp_path_factory.mktemp("longrope"), **LONGROPE)


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_short_text_never_gets_a_long_ones_frequencies(longrope, is_declared):
    model = load(longrope)
    if not is_declared:
        # As for a model with code of its own, whose config says nothing that Layerscope knows.
        model.length_threshold = None
    for lengths in [(60, 50, 40), (30, 10, 5), (20, 9), (25, 24)]:
        model.batcher.resume_packing()
        assert_plain(model, batch_of(*lengths))


def test_texts_below_the_threshold_are_still_packed(longrope, capsys):
    assert_plain(load(longrope), batch_of(24, 20, 9))
    assert "runs plainly" not in capsys.readouterr().err


def test_what_follows_a_text_counts_toward_its_length(longrope):
    template = "[CLS] {text}" + " and the dog sat" * 8
    actual = api.embed(longrope, SENTENCES, "mean", template=template)
    expected = [
        pool_by_hand(longrope, template.format(text=text), text)["mean"] for text in ["Hi", "No"]
    ]
    assert relative_error(actual[:, [1, 4]], np.stack(expected, 1)) < 1e-4


@torch.no_grad()
def test_surprisal_and_tuning_keep_to_each_texts_own_frequencies(longrope):
    batch = batch_of(*range(THRESHOLD + 8, 3, -1))
    network = transformers.AutoModelForCausalLM.from_pretrained(longrope)
    scorer = CausalScorer(load(longrope, head=True), None)
    scorer([tuple(ids) for ids in batch[-4:]])
    scores = scorer([tuple(ids) for ids in batch])
    padded = load(longrope, whole=True).padded_output(batch)
    for ids, actual, states in zip(batch, scores, padded, strict=True):
        output = network(torch.tensor([ids]), output_hidden_states=True)
        expected = output.logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
        np.testing.assert_allclose(actual[0, 0, :-1], expected, atol=1e-4)
        torch.testing.assert_close(
            states[: len(ids)], output.hidden_states[-1][0], atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("is_altered", [False, True])
def test_a_pack_just_larger_than_a_checked_one_is_right(is_altered):
    """Llama 4 sharpens attention from some place in the row on, wherever the text starts."""
    options = {"floor_scale": 104, "no_rope_layer_interval": 1, "intermediate_size_mlp": 32}
    model = built("llama4_text", num_key_value_heads=1, head_dim=8, num_local_experts=2, **options)
    with model.altered({Site("mlp", 1): lambda states: states} if is_altered else {}):
        assert_plain(model, batch_of(*[10] * 9, 9))
        assert_plain(model, batch_of(*[10] * 10, 8))


def test_texts_do_not_compete_for_experts(tmp_path):
    options = {"moe_eval_capacity_token_fraction": 0.2, "num_experts": 4, "encoder_sparse_step": 1}
    config = transformers.AutoConfig.from_pretrained(save("m2m_100", tmp_path)).to_diff_dict()
    del config["model_type"], config["architectures"]
    config = transformers.NllbMoeConfig(**config | options | {"init_std": 0.5})
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(tmp_path)
    encoder = transformers.AutoModel.from_pretrained(tmp_path).get_encoder()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    texts = [f"the {noun} saw the old man" for noun in ("dog", "cat", "man", "old")]
    with torch.no_grad():
        alone = [encoder(**tokenizer(text, return_tensors="pt"))[0][0, -1] for text in texts]
    assert relative_error(api.embed(tmp_path, texts, "end")[-1], np.stack(alone)) < 1e-4


def test_inputs_go_where_the_model_lies(models, monkeypatch):
    """The runtime asks for a GPU that this machine may lack, and the model lies elsewhere."""
    network = transformers.AutoModel.from_pretrained(models / "gpt2")
    card = load(models / "gpt2").card
    monkeypatch.setattr(language_model, "choose_device", lambda _: torch.device("cuda"))
    model = LanguageModel(network, card, RuntimeSettings())
    assert model.device == network.device
    assert_plain(model, batch_of(5, 3))
    monkeypatch.setattr(Placement, "within", lambda *_: Placement())
    actual = api.embed(models / "gpt2", SENTENCES)
    assert relative_error(actual, one_at_a_time(models / "gpt2", SENTENCES)["mean"]) < 1e-4


@pytest.mark.parametrize(
    ("free", "asked", "expected"),
    [
        ([2000, 2000, 2000], [0], Placement({"": torch.device("cuda:0")})),
        ([100, 2000, 2000], [0, 1], Placement({"": torch.device("cuda:1")})),
        ([None, 2000, 2000], [0, 1], Placement({"": torch.device("cuda:1")})),
        ([1000, 1000, 1000], [0, 1], Placement("sequential", {0: 850, 1: 850, "cpu": 2e9})),
    ],
)
def test_only_the_gpus_that_are_needed_are_asked(free, asked, expected, monkeypatch):
    questions = []

    def memory(gpu):
        questions.append(gpu)
        if free[gpu] is None:
            raise RuntimeError("CUDA error: out of memory")
        return free[gpu], 9000

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(free))
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    runtime = RuntimeSettings.parse({"max_memory": {"cpu": "2GB"}})
    assert Placement.within(runtime, torch.device("cuda"), weight_bytes=1000) == expected
    assert questions == asked


def test_a_model_that_falls_wholly_to_the_cpu_is_refused(models):
    network = transformers.AutoModel.from_pretrained(models / "gpt2")
    with pytest.raises(ValueError, match="Not even its largest part fits on a GPU"):
        Placement("sequential", {0: 10, "cpu": 10**9}).check(network, "gpt2")
