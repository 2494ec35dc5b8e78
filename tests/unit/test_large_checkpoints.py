"""A large local checkpoint is hashed once and read where it lies, and co-authors can get it."""

import json
import shutil
from pathlib import Path

import pytest

from pipeline.errors import InputError
from pipeline.models import in_place, inspecting
from pipeline.models.stored import model_digest
from pipeline.store import known_hashes
from pipeline.studies.own import own_study
from pipeline.vectors.job import load_extractor
from tests.in_process import run_stage, table_file, write_params
from tests.tiny_models import save_model

MODEL = Path("data/derived/models/mine")
DUMP = Path("data/derived/embeddings/main/mine/mean_02.npy")
TEXTS = {"text": [f"The dog sat {n} times." for n in range(60)], "label": [0, 1] * 30}


@pytest.fixture
def checkpoint(models, here, monkeypatch):
    """A tiny checkpoint that counts as a large one."""
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(here / "cache"))
    monkeypatch.setattr(in_place, "LARGEST_COPIED", 10_000)
    monkeypatch.setattr(known_hashes, "_SMALLEST_REMEMBERED", 0)
    table_file("texts.csv", **TEXTS)
    return Path(shutil.copytree(models / "llama", "checkpoint"))


def embed():
    """Runs the stage as a new process would, without a model in memory."""
    load_extractor.cache_clear()
    return run_stage("embed", "mine", "main")


def run_to_dump(source="checkpoint", **options):
    write_params(
        {
            "models": {"mine": {"source": source, **options}},
            "corpora": {"main": {"source": "texts.csv"}},
        }
    )
    shutil.rmtree(MODEL, ignore_errors=True)
    run_stage("locate")
    run_stage("model", "mine")
    run_stage("prepare", "main")
    run_stage("tokenize", "mine", "main")
    embed()
    return DUMP.read_bytes()


def record_calls(monkeypatch, module, name):
    calls = []
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda argument: calls.append(argument) or real(argument))
    return calls


def test_the_weights_are_not_copied_and_each_hash_is_made_once(checkpoint, monkeypatch, capsys):
    files = record_calls(monkeypatch, known_hashes, "file_digest")
    bodies = record_calls(monkeypatch, inspecting, "weights_digest")
    for _ in range(2):
        run_to_dump()
    assert [file.parent.name for file in files if file.suffix == ".safetensors"] == ["checkpoint"]
    assert len(bodies) == 1
    assert not list(Path("data").rglob("model.safetensors"))
    assert "keep_copy: true" in capsys.readouterr().out


def test_a_copy_is_the_same_model_and_needs_no_original(checkpoint):
    vectors = run_to_dump()
    digest = model_digest(MODEL)
    assert run_to_dump(keep_copy=True) == vectors
    assert model_digest(MODEL) == digest
    shutil.rmtree(checkpoint)
    DUMP.unlink()
    embed()
    assert DUMP.read_bytes() == vectors


def test_missing_weights_are_named_and_can_be_found_elsewhere(checkpoint, capsys):
    vectors = run_to_dump()
    stored = {file.name: file.read_bytes() for file in MODEL.iterdir()}
    checkpoint.rename("elsewhere")
    run_stage("locate")
    assert "stages that would run 'mine' will stop" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"not in checkpoint.*keep_copy"):
        embed()
    assert run_to_dump("elsewhere") == vectors
    assert {file.name: file.read_bytes() for file in MODEL.iterdir()} == stored


def test_other_weights_are_never_run_under_the_old_pin(checkpoint):
    vectors = run_to_dump()
    save_model("llama", checkpoint, seed=1)
    with pytest.raises(InputError, match="has changed since 'mine' was pinned"):
        embed()
    assert run_to_dump() != vectors


def test_weights_that_change_during_a_stage_fail_it(checkpoint):
    run_to_dump()
    stage = embed()
    assert stage.edited_files() == []
    save_model("llama", checkpoint, seed=1)
    assert any(name.endswith("model.safetensors") for name in stage.edited_files())


def test_an_adapters_large_base_stays_in_place(checkpoint, monkeypatch):
    import peft
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.resolve())
    config = peft.LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False)
    peft.get_peft_model(base, config).save_pretrained("adapter")
    vectors = run_to_dump("adapter")
    assert [file.name for file in MODEL.rglob("*.safetensors")] == ["adapter_model.safetensors"]
    assert run_to_dump("adapter", keep_copy=True) == vectors != run_to_dump()


@pytest.mark.parametrize(
    ("config", "precision"),
    [
        ({"num_hidden_layers": 32, "hidden_size": 4096, "torch_dtype": "bfloat16"}, "bfloat16"),
        (
            {"dtype": "bfloat16", "text_config": {"num_hidden_layers": 34, "hidden_size": 2560}},
            "bfloat16",
        ),
        ({"num_hidden_layers": 32, "hidden_size": 4096, "dtype": "float16"}, None),
        ({"num_hidden_layers": 30, "hidden_size": 576, "dtype": "bfloat16"}, None),
    ],
)
def test_init_gives_bfloat16_only_to_a_large_model_stored_so(checkpoint, config, precision):
    (checkpoint / "config.json").write_text(json.dumps(config))
    params, _ = own_study(Path("texts.csv"), ["checkpoint"], {}, Path("data/shared"))
    assert params["models"]["checkpoint"].get("precision") == precision
