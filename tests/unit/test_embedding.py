"""Sentence and word vectors equal those of transformers, and broken models are refused."""

import json
import shutil
from itertools import chain

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.models.inspecting import inspect_checkpoint, random_twin
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.tokenizing import align, encode
from pipeline.vectors.draft import write_arrays
from pipeline.vectors.receipts import narrow
from tests.oracles import one_at_a_time, relative_error
from tests.tiny_models import CAUSAL, FAMILIES, POSITIONS

SENTENCES = [s.text for s in generate(40, 1) if len(s.text) < 55] + ["Hi", "The 18th dog.", "Hi"]
each_family = pytest.mark.parametrize("family", FAMILIES)


def loaded(folder):
    """Return a checkpoint's network, tokenizer and card."""
    checkpoint = Checkpoint.find(str(folder))
    body = checkpoint.body()
    tokenizer = checkpoint.tokenizer
    return body, tokenizer, inspect_checkpoint(checkpoint)


@each_family
def test_vectors_equal_transformers_one_sentence_at_a_time(models, family):
    expected = one_at_a_time(models / family, SENTENCES)
    has_cls = family not in (*CAUSAL, "t5")
    expected["auto"] = expected["cls"] if has_cls else expected["mean"]
    for pooling in ("auto", "mean", "max", "last"):
        actual = api.embed(models / family, SENTENCES, pooling=pooling)
        assert actual.dtype == np.float32
        assert actual.shape == (3, len(SENTENCES), 16)
        assert relative_error(actual, expected[pooling]) < 1e-4
    if not has_cls:
        with pytest.raises(ValueError, match="cls"):
            api.embed(models / family, SENTENCES, pooling="cls")


@each_family
def test_the_card_tells_the_truth(models, family):
    _, _, card = loaded(models / family)
    assert (card.causal, card.layers, card.max_tokens) == (family in CAUSAL, 2, POSITIONS)
    assert card.final_norm == (family in (*CAUSAL, "t5"))


@pytest.mark.parametrize("family", ["bert", "gpt2", "roberta"])
def test_word_vectors_are_those_of_their_own_subwords(models, family):
    words = ["The", "18th", "dog", "don't", "!"]
    body, tokenizer, _ = loaded(models / family)
    pieces = [
        tokenizer(" " * (n > 0) + word, add_special_tokens=False)["input_ids"]
        for n, word in enumerate(words)
    ]
    suffix = [] if family == "gpt2" else [3]
    ids = [2, *chain.from_iterable(pieces), *suffix]
    with torch.no_grad():
        states = torch.cat(
            body(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
        )
    parts = states[:, 1 : 1 + sum(map(len, pieces))].split([len(word) for word in pieces], 1)
    # A lone space is a token of no word.
    parts = [
        p[:, 1:] if tokenizer.decode(word[:1]) == " " else p
        for p, word in zip(parts, pieces, strict=True)
    ]
    for subword, pick in (
        ("mean", lambda p: p.mean(1)),
        ("first", lambda p: p[:, 0]),
        ("last", lambda p: p[:, -1]),
    ):
        actual = api.embed_words(models / family, [["a"], words], subword=subword)[:, 1:]
        assert relative_error(actual, torch.stack([pick(p) for p in parts], 1).numpy()) < 1e-4


def test_alignment_equals_a_search_for_overlaps(models):
    tokenizers = [
        copy_backend_tokenizer(Checkpoint.find(str(models / f)).tokenizer)
        for f in ("bert", "gpt2", "t5")
    ]

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.lists(st.text("athe1.'é中😀\u200b", min_size=1, max_size=6), min_size=1, max_size=6))
    def check(words):
        sentence = Sentence.from_words(words)
        for tokenizer in tokenizers:
            ((_, offsets),) = encode(tokenizer, [sentence.text])
            for (start, end), actual in zip(
                sentence.spans, align(offsets, sentence.spans), strict=True
            ):
                assert list(range(*actual)) == [
                    n for n, (a, b) in enumerate(offsets) if a < end and b > start
                ]

    check()


def test_a_zero_width_word_is_refused_by_name(models):
    with pytest.raises(ValueError, match=r"U\+200B"):
        api.embed_words(models / "bert", [["a", "\u200b", "b"]])


def test_a_literal_special_token_is_text(models):
    ((ids, _),) = encode(copy_backend_tokenizer(loaded(models / "bert")[1]), ["a [SEP] b"])
    assert 3 not in ids


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_long_sentences_are_refused_or_windowed_never_cut(models, family):
    half = " ".join(["the"] * 50)
    assert api.embed(models / family, ["." * (POSITIONS - 2)]).shape == (3, 1, 16)
    with pytest.raises(ValueError, match="too_long"):
        api.embed(models / family, ["." * (POSITIONS - 1)])
    windowed = api.embed(
        models / family, ["." * 100 + "!" * 100], pooling="mean", too_long="window"
    )
    halves = api.embed(models / family, ["." * 100, "!" * 100], pooling="mean")
    assert relative_error(windowed[:, 0], halves.mean(1)) < 1e-4
    assert (
        np.abs(api.embed_words(models / family, [half.split() * 12], too_long="window"))
        .sum(-1)
        .min()
        > 0
    )


@each_family
def test_every_matrix_of_a_random_twin_differs(models, family):
    body, _, card = loaded(models / family)
    # Seed 0 made the tiny model itself.
    checkpoint = Checkpoint(str(models / family))
    twin, twin_card = random_twin(checkpoint, card, seed=1)
    matrices = {name: weight for name, weight in body.named_parameters() if weight.dim() > 1}
    assert any("embed" in name or "wte" in name or "shared" in name for name in matrices)
    for name, weight in matrices.items():
        assert (twin.get_parameter(name) == weight).float().mean() < 0.05, name
    assert twin_card.random_twin_of == card.weights_sha256 != twin_card.weights_sha256
    assert random_twin(checkpoint, card, seed=1)[1] == twin_card


def test_float16_overflow_widens_the_array(tmp_path):
    parts = [np.full((2, 3), value, np.float32) for value in (1, 70_000, 2)]
    types = write_arrays(tmp_path, ({"a": narrow(part, "float16")} for part in parts), rows=6)
    assert types == {"a": "float32"}
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), np.concatenate(parts))


def test_broken_checkpoints_are_refused(models, tmp_path):
    with pytest.raises(ValueError, match=r"no config\.json"):
        api.embed(tmp_path, ["a"])
    with pytest.raises(ValueError, match="not a folder"):
        api.embed(tmp_path / "nowhere", ["a"])
    folder = shutil.copytree(models / "bert", tmp_path / "deeper")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(ValueError, match="would be random"):
        api.embed(folder, ["a"])
    bare = tmp_path / "bare"
    transformers.AutoModel.from_pretrained(models / "bert").save_pretrained(bare)
    with pytest.raises(ValueError, match="tokenizer"):
        api.embed(bare, ["a"])


def test_remote_code_stays_off(models, tmp_path):
    folder = shutil.copytree(models / "bert", tmp_path / "custom")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.C", "AutoModel": "custom.M"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="trust_remote_code"):
        api.embed(folder, ["a"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("GatedRepoError", "Accept its terms"),
        ("RepositoryNotFoundError", "neither a folder nor a hub model"),
        ("RevisionNotFoundError", "no revision"),
        ("LocalEntryNotFoundError", "offline"),
    ],
)
def test_hub_refusals_say_what_to_do(monkeypatch, error, advice):
    import huggingface_hub

    def refuse(*args, **kwargs):
        kind = getattr(huggingface_hub.errors, error)
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(ValueError, match=advice):
        api.embed("someone/model", ["a"])
