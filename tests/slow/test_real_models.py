"""Published models, downloaded from the hub."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from tests.oracles import minicons_surprisal, one_at_a_time, relative_error
from tests.study import ROOT

pytestmark = pytest.mark.slow
GPT2 = "openai-community/gpt2"
SENTENCES = [
    "The horse raced past the barn fell.",
    "The horse raced past the 18th gate, didn't it?",
    "Hi",
    "Naïve  cafés close.",
    "Go",
]


@pytest.mark.parametrize(
    "model",
    [
        "google-bert/bert-base-uncased",
        "albert/albert-base-v2",
        GPT2,
        "FacebookAI/roberta-base",
        "distilbert/distilbert-base-uncased",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-t5/t5-small",
    ],
)
def test_vectors_equal_transformers_one_sentence_at_a_time(model):
    assert (
        relative_error(
            api.embed(model, SENTENCES, pooling="mean"), one_at_a_time(model, SENTENCES)["mean"]
        )
        < 1e-4
    )


@pytest.mark.parametrize(
    ("suite", "correct", "items"), [("npz_ambig", 22, 24), ("npz_obj", 24, 24), ("mvrr", 22, 28)]
)
def test_gpt2_gives_the_counts_of_hu_et_al(mirror, suite, correct, items):
    found = api.run_suite(GPT2, mirror / f"syntaxgym/{suite}.json", bos=False, boundary=False)
    assert (found["correct"].sum(), len(found)) == (correct, items)


@pytest.mark.parametrize(("bos", "boundary"), [(True, False), (True, True), (False, False)])
def test_gpt2_surprisal_agrees_with_minicons(bos, boundary):
    found = api.surprisal(GPT2, SENTENCES[:2], bos=bos, boundary=boundary)
    later = found["position"] > 0
    np.testing.assert_allclose(
        found["surprisal"][later],
        minicons_surprisal(GPT2, SENTENCES[:2], bos, boundary)[later],
        atol=1e-3,
    )


@torch.no_grad()
def test_smollm2s_chat_vectors_and_sublayers_equal_hooks():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    ends = {"residual": [], "attention": [], "mlp": []}
    for block in network.layers:
        for site, module in (("attention", block.self_attn.o_proj), ("mlp", block.mlp)):
            module.register_forward_hook(lambda _, x, y, own=ends[site]: own.append(y[0, -1]))
    for text in SENTENCES:
        talk = [{"role": "user", "content": text}]
        prompt = tokenizer.apply_chat_template(
            talk, add_generation_prompt=True, return_tensors="pt"
        )
        ends["residual"] += [
            x[0, -1] for x in network(**prompt, output_hidden_states=True).hidden_states
        ]
    for site, vectors in ends.items():
        expected = torch.stack(vectors).view(len(SENTENCES), -1, 576).transpose(0, 1).numpy()
        found = api.embed(name, SENTENCES, "end", template="chat", site=site)
        assert relative_error(found, expected) < 1e-4


def test_bert_gives_a_published_blimp_score(mirror):
    """Kauf and Ivanova 2023. docs/results.md has three more."""
    options = {"masking": "word_l2r", "paradigms": "anaphor_number_agreement"}
    source = ROOT / "data/sources/blimp.yaml"
    pairs = api.minimal_pairs("google-bert/bert-base-cased", source, **options)
    assert pairs["correct"].mean() == pytest.approx(0.952, abs=0.003)


def test_patching_gives_the_reference_values_for_indirect_objects():
    file = ROOT.parent / "shared/reference/ioi.csv"
    if not file.exists():
        pytest.skip("needs ../shared/reference/ioi.csv")
    pairs = pd.read_csv(file)
    prompts = (pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
    table = api.patch(GPT2, *prompts, site="heads", layers=[6, 10, 11])
    values = table.set_index(["layer", "head"])["value"]
    expected = {(6, 5): 0.344, (10, 9): 0.264, (11, 7): -0.480, (10, 6): -0.048}
    assert values[list(expected)].to_dict() == pytest.approx(expected, abs=0.005)
    assert table.attrs["clean"] == pytest.approx(3.552, abs=0.005)
