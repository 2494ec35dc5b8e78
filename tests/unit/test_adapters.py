"""Adapters, against peft's own model on one sentence at a time."""

import json
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from pipeline import api
from pipeline.models import inspecting
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL
from pipeline.runtime.settings import RuntimeSettings
from tests.architectures import save
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.oracles import relative_error
from tests.study import PROBES_ALONE
from tests.tiny_models import save_model

TEXTS = ["The dog sat.", "A cat that we saw ran off.", "No"]
CAUSAL = transformers.AutoModelForCausalLM
BARE = transformers.AutoModel
ATTENTION = {"target_modules": ["q_proj", "v_proj"]}
COMMIT = "a" * 40
BOS = 2


def save_adapter(base, folder, loader=CAUSAL, config=None, new_tokens=(), **loading):
    """Saves an adapter whose every trainable weight has moved, and returns peft's model."""
    torch.manual_seed(0)
    network = loader.from_pretrained(base, **loading)
    if new_tokens:
        tokenizer = transformers.AutoTokenizer.from_pretrained(base)
        tokenizer.add_tokens(list(new_tokens))
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained(folder)
    model = peft.get_peft_model(network, config or peft.LoraConfig(**ATTENTION)).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder, save_embedding_layers=bool(new_tokens))
    return model


@torch.no_grad()
def last_tokens(model, tokenizer_folder, texts=TEXTS):
    """Returns the vectors of the pooling `end` from peft's model, as (layers, texts, width)."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    network = model.get_base_model()
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    vectors = []
    for text in texts:
        ids = tokenizer(text)["input_ids"]
        if network.config.model_type in ("gpt2", "mixtral"):
            # Their tokenizers add no BOS token, so Layerscope does.
            ids = [BOS, *ids]
        states = network(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
        vectors.append(torch.cat(states)[:, -1])
    return torch.stack(vectors, 1).numpy()


@torch.no_grad()
def surprisal_in_bits(model, ids):
    """Returns the surprisal of all the tokens after the first, under peft's model."""
    ids = torch.tensor([ids])
    log_probabilities = model.get_base_model()(ids).logits[0, :-1].log_softmax(-1)
    return -log_probabilities.gather(1, ids[0, 1:, None]).sum().item() / np.log(2)


def set_base(folder, base):
    """Makes the adapter in `folder` name another base."""
    file = Path(folder, "adapter_config.json")
    config = json.loads(file.read_text())
    config["base_model_name_or_path"] = base
    file.write_text(json.dumps(config))


def lora(**options):
    """Returns a LoRA config, by default for the attention's queries and values."""
    return peft.LoraConfig(**ATTENTION | options)


# By a description of each case: the base's family, the class that it is trained in, and the config.
KINDS = {
    "lora": ("llama", CAUSAL, lora(task_type="CAUSAL_LM")),
    "trained without a head": ("llama", BARE, lora()),
    "names in a pattern": (
        "llama",
        CAUSAL,
        lora(
            target_modules=r"model\.layers\.1\..*_proj",
            alpha_pattern={"model.layers.1.mlp.up_proj": 40},
        ),
    ),
    "dora and rslora": ("llama", CAUSAL, lora(use_dora=True, use_rslora=True)),
    "pissa": ("llama", CAUSAL, lora(init_lora_weights="pissa")),
    "whole modules": ("llama", CAUSAL, lora(modules_to_save=["input_layernorm", "lm_head"])),
    "a tied head": ("gpt2", CAUSAL, lora(target_modules=["c_attn", "lm_head"])),
    "some tied tokens": (
        "gpt2",
        CAUSAL,
        lora(target_modules=["c_attn"], trainable_token_indices=[2, 3]),
    ),
    "a classifier": (
        "bert",
        transformers.AutoModelForSequenceClassification,
        lora(target_modules=["query", "dense"], task_type="SEQ_CLS", bias="all"),
    ),
    "an encoder-decoder": ("t5", transformers.AutoModelForSeq2SeqLM, lora(target_modules=["q"])),
    "ia3": ("llama", CAUSAL, peft.IA3Config(**ATTENTION, feedforward_modules=[])),
    "loha": ("llama", CAUSAL, peft.LoHaConfig(**ATTENTION)),
    "lokr": ("llama", CAUSAL, peft.LoKrConfig(**ATTENTION)),
    "adalora": ("llama", CAUSAL, peft.AdaLoraConfig(**ATTENTION, total_step=10)),
}


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_gives_pefts_vectors_and_surprisals(kind, models, tmp_path):
    family, loader, config = KINDS[kind]
    base = models / family
    model = save_adapter(base, tmp_path, loader, config)
    expected = last_tokens(model, base)
    assert relative_error(api.embed(tmp_path, TEXTS, "end"), expected) < 1e-4
    assert relative_error(api.embed(base, TEXTS, "end"), expected) > 1e-2
    if loader is CAUSAL:
        ids = transformers.AutoTokenizer.from_pretrained(base)(TEXTS[1])["input_ids"]
        if family == "gpt2":
            ids = [BOS, *ids]
        totals = api.surprisal(tmp_path, TEXTS).groupby("sentence")["surprisal"].sum()
        assert totals[1] == pytest.approx(surprisal_in_bits(model, ids), rel=1e-4)
    elif kind == "a classifier":
        with pytest.raises(ValueError, match=r"trained for SEQ_CLS.*no longer predicts words"):
            api.surprisal(tmp_path, TEXTS)


def test_an_adapter_brings_its_new_tokens(models, tmp_path):
    model = save_adapter(models / "llama", tmp_path, new_tokens=["blorp"])
    texts = ["The blorp", "A dog"]
    expected = last_tokens(model, tmp_path, texts)
    assert relative_error(api.embed(tmp_path, texts, "end"), expected) < 1e-4
    assert np.isfinite(api.surprisal(tmp_path, texts)["surprisal"]).all()


def test_an_adapter_has_its_sites_and_may_be_merged_for_training(models, tmp_path):
    model = save_adapter(
        models / "llama", tmp_path / "lora", config=lora(target_modules="all-linear")
    )
    merged = shutil.copytree(models / "llama", tmp_path / "merged")
    model.merge_and_unload().save_pretrained(merged)
    for site in ("attention", "mlp"):
        actual = api.embed(tmp_path / "lora", TEXTS, site=site)
        expected = api.embed(merged, TEXTS, site=site)
        assert relative_error(actual, expected) < 1e-4
    checkpoint = Checkpoint.find(str(tmp_path / "lora"))
    body = LanguageModel.load(checkpoint, RuntimeSettings(device="cpu"), whole=True).network
    torch.testing.assert_close(body.state_dict(), BARE.from_pretrained(merged).state_dict())
    assert all(weight.requires_grad for weight in body.parameters())


@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_a_large_base_is_inspected_from_disk_and_runs_offloaded(name, tmp_path, monkeypatch):
    base = save(name, tmp_path / "base")
    save_adapter(base, tmp_path / "lora")
    checkpoint = Checkpoint.find(str(tmp_path / "lora"))
    card = inspecting.inspect_checkpoint(checkpoint)
    monkeypatch.setattr(inspecting, "MAX_PARAMETERS_IN_MEMORY", 0)
    assert inspecting.inspect_checkpoint(checkpoint) == card
    cramped = RuntimeSettings.parse({"device": "cpu", "max_memory": {"cpu": "10KB"}})
    batch = [[2, 7, 8, 9], [2, 5]]
    with torch.inference_mode():
        actual = LanguageModel.load(checkpoint, cramped, card).states(batch)
        expected = LanguageModel.load(checkpoint, RuntimeSettings(device="cpu"), card).states(batch)
    torch.testing.assert_close(actual, expected)
    save_adapter(base, tmp_path / "whole", config=lora(modules_to_save=["input_layernorm"]))
    with pytest.raises(ValueError, match="only a plain LoRA adapter can run on offloaded"):
        LanguageModel.load(Checkpoint.find(str(tmp_path / "whole")), cramped)


def test_an_adapter_beside_full_weights_counts_once(models, tmp_path):
    folder = shutil.copytree(models / "llama", tmp_path / "both")
    model = save_adapter(models / "llama", folder)
    set_base(folder, "/a/path/on/a/cluster")
    expected = last_tokens(model, folder)
    assert relative_error(api.embed(folder, TEXTS, "end"), expected) < 1e-4
    model.merge_and_unload().save_pretrained(folder)
    with pytest.raises(ValueError, match="seem to hold its adapter already"):
        api.embed(folder, TEXTS)


def test_a_relative_base_is_found_from_where_the_trainer_ran(models, tmp_path):
    base = shutil.copytree(models / "llama", tmp_path / "models/base")
    model = save_adapter(base, tmp_path / "runs/step_9")
    set_base(tmp_path / "runs/step_9", "models/base")
    actual = api.embed(tmp_path / "runs/step_9", TEXTS, "end")
    assert relative_error(actual, last_tokens(model, base)) < 1e-4


def edit_weights(folder, change):
    """Replaces the adapter's weights by what `change` makes of them."""
    file = folder / "adapter_model.safetensors"
    save_file(change(load_file(file)), file)


def name_a_missing_base(folder):
    set_base(folder, "/gone")


def name_no_base(folder):
    set_base(folder, None)


def break_the_config(folder):
    (folder / "adapter_config.json").write_text("{")


def break_the_weights_file(folder):
    (folder / "adapter_model.safetensors").write_text("x")


def drop_the_first_weight(folder):
    edit_weights(folder, lambda weights: dict(list(weights.items())[1:]))


def move_weights_to_another_projection(folder):
    edit_weights(folder, lambda weights: {key.replace("v_", "k_"): weights[key] for key in weights})


def move_weights_to_another_model(folder):
    edit_weights(folder, lambda weights: {f"other.{key}": weights[key] for key in weights})


def double_the_shapes(folder):
    edit_weights(folder, lambda weights: {key: weights[key].repeat(2, 2) for key in weights})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (name_a_missing_base, "no model in '/gone'.*`base_model_name_or_path`"),
        (name_no_base, "LoRA adapter.*names none"),
        (break_the_config, "adapter_config.json.*damaged"),
        (break_the_weights_file, "cannot be read"),
        (drop_the_first_weight, r"gets nothing for .*layers\.0\.self_attn\.q_proj"),
        (move_weights_to_another_projection, r"has no place for .*k_proj"),
        (move_weights_to_another_model, "does not fit its base"),
        (double_the_shapes, "does not fit its base.*size mismatch"),
    ],
)
def test_an_adapter_that_cannot_be_applied_whole_is_refused(models, tmp_path, damage, message):
    save_adapter(models / "llama", tmp_path)
    damage(tmp_path)
    with pytest.raises(api.InputError, match=message):
        api.embed(tmp_path, TEXTS)


def test_a_learned_prompt_is_refused(models, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    save_adapter(models / "llama", tmp_path, config=config)
    with pytest.raises(ValueError, match="adapter of the kind PROMPT_TUNING"):
        api.embed(tmp_path, TEXTS)


def test_a_probe_of_the_base_refuses_the_adapters_vectors(models, tmp_path):
    save_adapter(models / "llama", tmp_path)
    texts = [f"The dog saw {n} birds." for n in range(60)]
    probe = api.fit_probe(api.embed(models / "llama", texts), ["a", "b"] * 30)
    with pytest.raises(ValueError, match="the model is"):
        probe.predict(api.embed(tmp_path, texts))


def texts_about(first, second):
    """Returns 100 texts, whose subjects are the two animals in turn."""
    texts = []
    for count in range(50):
        texts.append(f"The {first} saw {count} birds")
        texts.append(f"The {second} saw {count} birds")
    return texts


def publish(folder, hub, name, commit=COMMIT):
    """Puts a folder into the hub's cache, as the main branch of `tiny/<name>`."""
    repository = hub / f"models--tiny--{name}"
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs/main").write_text(commit)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Takes the hub's client offline, and returns its empty cache."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


@pytest.mark.parametrize("place", ["folders", "beside", "base on the hub", "both on the hub"])
@pytest.mark.slow
def test_a_study_compares_an_adapter_with_its_base_and_pins_both(place, models, here, hub):
    base = shutil.copytree(models / "llama", here / "base")
    if place == "beside":
        shutil.copytree(base, here / "lora")
    model = save_adapter(base, here / "lora")
    sources = {"base": "./base", "lora": "./lora"}
    if "hub" in place:
        set_base("lora", "tiny/base")
        publish(base, hub, "base")
        publish(here / "lora", hub, "lora", "c" * 40)
        sources = {"base": "tiny/base", "lora": "tiny/lora" if "both" in place else "./lora"}
    texts = texts_about("dog", "cat")
    changes = {"models": {name: {"source": source} for name, source in sources.items()}}
    changes["corpora"] = {"a": {"source": table_file("a.csv", text=texts, label=["d", "c"] * 50)}}
    study = run_study(
        PROBES_ALONE | changes | {"embed.pooling": "end", "similarity.measures": "cka"}
    )

    expected = last_tokens(model, base, study.examples(model="lora")["text"][:3])
    assert relative_error(study.vectors(model="lora")[:, :3], expected) < 2e-3
    compared = study.table("comparisons")[["model_a", "model_b"]].drop_duplicates()
    assert compared.to_numpy().tolist() == [["lora", "base"]]
    base_description = f"tiny/base at {COMMIT}" if "hub" in place else "a local"
    assert f"LoRA adapter on {base_description}" in page()
    probe = study.probe(model="lora")
    assert len(probe.predict(api.embed(sources["lora"], texts[:2], "end"))[0]) == 2

    # The base moves on. A pinned commit stands, and a changed folder is noticed.
    card = MODEL.read(Path("data/derived/models/lora"))
    save_model("llama", here / ("lora" if place == "beside" else "base"), seed=1)
    publish(base, hub, "base", "b" * 40)
    run_stage("locate")
    run_stage("model", "lora")
    is_unchanged = MODEL.read(Path("data/derived/models/lora")) == card
    assert is_unchanged == ("hub" in place)


def test_an_adapter_can_be_tuned_further_and_have_a_twin(models, here):
    save_adapter(models / "llama", here / "lora", new_tokens=["blorp"])
    texts = texts_about("dog", "blorp")
    source = table_file("a.csv", text=texts, label=["d", "b"] * 50)
    entries = {"lora": {"source": "./lora"}, "twin": {"source": "./lora", "random_weights": True}}
    tuning = {"base": "lora", "source": source, "epochs": 1, "seeds": [0], "rate": 1e-9}
    write_params({"models": entries, "corpora": {}, "finetune": {"tuned": tuning}})
    for stage in ("locate", "model lora", "model twin", "finetune tuned"):
        run_stage(*stage.split())
    shutil.rmtree("lora")
    adapted = api.embed("data/derived/models/lora", texts[:2])
    tuned = api.embed("data/derived/models/tuned", texts[:2])
    twin = api.embed("data/derived/models/twin", texts[:2])
    assert relative_error(tuned, adapted) < 1e-4
    assert relative_error(twin, adapted) > 0.1
