"""What the pooling `auto` becomes, and what the methods say of the vectors."""

import html
import json
import shutil
import warnings
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.finetuning.compute.checkpoint import HEADS, read_tuned
from pipeline.analyses.finetuning.compute.examples import Encoded
from pipeline.analyses.finetuning.stored import tuning_folder
from pipeline.commands.plan import print_plan
from pipeline.corpora.sample.grammar import generate
from pipeline.models.adapter import Adapter
from pipeline.models.auto_pooling import Declaration
from pipeline.models.declarations import folder_declaration, hub_declaration
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, MODELS, PINS
from pipeline.models.token_table import tokens_folder
from pipeline.report import export
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.dvc_cache import path_md5
from pipeline.store.inherited import DUMPS, TUNINGS
from pipeline.vectors.stored import DUMP, dump_folder
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.oracles import one_at_a_time, relative_error
from tests.study import ONE_PENALTY
from tests.unit.test_prompts import TALK, chat_model, render_chat, states_of

pytestmark = pytest.mark.usefixtures("here")

TEXTS = [sentence.text for sentence in generate(300, 1) if len(sentence.text) < 40][:40]
TEXTS = list(dict.fromkeys(TEXTS))
COMMIT = "a" * 40
SMALL = ONE_PENALTY | {"probe.controls": False, "probe.baselines": ["majority"]}


@pytest.fixture(autouse=True)
def no_chart_script(monkeypatch):
    """Leaves out the charts' script. It takes seconds to build, and these tests read only text."""
    monkeypatch.setattr(export, "vega_bundle", lambda: "")


def declare(folder, config, module="Pooling", path="1_Pooling"):
    """Declares a pooling in `folder`, as sentence-transformers does when it saves a model."""
    modules = [
        {"idx": 0, "path": "", "type": "sentence_transformers.models.Transformer"},
        {"idx": 1, "path": path, "type": f"sentence_transformers.models.{module}"},
    ]
    (folder / path).mkdir(parents=True, exist_ok=True)
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / path / "config.json").write_text(json.dumps(config))
    return folder


def copy_declaring(source, mode, name="declaring"):
    """Returns a copy of a model's folder that declares the pooling `mode`."""
    folder = shutil.copytree(source, Path(name).resolve())
    return declare(folder, {"pooling_mode": mode})


def write_corpus():
    """Writes `TEXTS` with alternating labels, and returns the file's name."""
    labels = ["ab"[row % 2] for row in range(len(TEXTS))]
    return table_file("texts.csv", text=TEXTS, label=labels)


def run_embed(model):
    """Runs a model's stages up to `embed`, and returns the manifest of its dump."""
    for stage in ("tokenize", "embed"):
        run_stage(stage, model, "main")
    return DUMP.read(dump_folder(model, "main", "sentence"))


def prepare_study(models, **changes):
    """Writes the params for these models, and runs the stages that come before `tokenize`."""
    corpus = {"source": write_corpus()}
    write_params({"models": models, "corpora.main": corpus, **changes})
    run_stage("locate")
    for name in models:
        run_stage("model", name)
    run_stage("prepare", "main")


@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, "mean"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "cls"),
        ({"pooling_mode_lasttoken": True}, "end"),
        ({"pooling_mode": "max", "pooling_mode_cls_token": True}, "max"),
        ({"pooling_mode": ["lasttoken"]}, "end"),
        ({"embedding_dimension": 16}, "mean"),
    ],
)
def test_both_forms_of_a_declaration_are_read(here, config, pooling):
    assert folder_declaration(declare(here, config, path="pool")) == Declaration(pooling)


def test_auto_takes_the_declared_pooling_and_else_cls(models):
    expected = one_at_a_time(models / "bert", TEXTS[:4])
    vectors = api.embed(copy_declaring(models / "bert", "mean"), TEXTS[:4])
    assert relative_error(vectors, expected["mean"]) < 1e-4
    assert relative_error(api.embed(models / "bert", TEXTS[:4]), expected["cls"]) < 1e-4


def test_a_declaration_that_cannot_be_followed_stops_auto_alone(models):
    folder = copy_declaring(models / "gpt2", "weightedmean")
    for options, cause in (
        ({"config": {"pooling_mode": "weightedmean"}}, "'weightedmean', which Layerscope lacks"),
        ({"config": {"pooling_mode": ["cls", "mean"]}}, r"'cls \+ mean', which Layerscope lacks"),
        ({"config": {}, "module": "SpladePooling"}, "'SpladePooling', which Layerscope lacks"),
        ({"config": {"pooling_mode": "cls"}}, "'cls', but is causal"),
        ({"config": []}, "cannot be read"),
        ({"config": {}, "path": "../beside"}, "cannot be read"),
    ):
        with pytest.raises(ValueError, match=cause):
            api.embed(declare(folder, **options), ["A dog."])
    assert api.embed(folder, ["A dog."], "last").origin.pooling == "last"


def test_a_hub_model_declares_too_and_an_unanswered_question_is_said(models, here, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(here))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = here / "models--tiny--bert"
    snapshot = shutil.copytree(models / "bert", repository / "snapshots" / COMMIT)
    with pytest.warns(UserWarning, match="not known whether the model declares a pooling"):
        api.embed("tiny/bert", ["A dog."], revision=COMMIT)

    absence = repository / ".no_exist" / COMMIT / "modules.json"
    absence.parent.mkdir(parents=True)
    absence.touch()
    assert hub_declaration("tiny/bert", COMMIT) == Declaration()

    absence.unlink()
    declare(snapshot, {"pooling_mode": "max"})
    with warnings.catch_warnings(action="error"):
        assert api.embed("tiny/bert", ["A dog."], revision=COMMIT).origin.pooling == "max"


def test_an_adapter_has_its_own_declaration_or_else_its_bases(models, here):
    import peft

    base = transformers.AutoModel.from_pretrained(copy_declaring(models / "bert", "max"))
    peft.get_peft_model(base, peft.LoraConfig(r=2)).save_pretrained("adapter")
    prepare_study({"lora": {"source": "adapter"}})
    assert MODEL.read(MODELS / "lora").declaration.pooling == "max"
    declare(here / "adapter", {"pooling_mode": "mean"})
    assert api.embed("adapter", ["A dog."]).origin.pooling == "mean"


def test_an_adapter_that_could_not_be_looked_up_is_unchecked(models, here, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(here))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    base = copy_declaring(models / "bert", "max")
    adapter = Adapter(here, "tiny/lora", COMMIT)
    declaration = Checkpoint(str(base), adapter=adapter).declaration()
    assert declaration == Declaration("max", is_checked=False)


def test_a_prompt_is_read_at_its_last_token_whoever_speaks_last(models, here):
    folder = chat_model(models / "gpt2", here / "chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for talk in (TALK[:1], TALK[:2]):
        prompt = render_chat(folder, talk)
        ids = tokenizer.encode(prompt, add_special_tokens=False)
        expected = states_of(folder, ids)[:, -1:]
        assert relative_error(api.embed(folder, [talk]), expected) < 1e-4
        assert relative_error(api.embed(folder, [prompt], template="raw"), expected) < 1e-4
    assert api.embed(folder, ["A dog."], template="chat").origin.pooling == "end"
    assert api.embed(folder, ["A dog."]).origin.pooling == "mean"
    assert api.embed(models / "bert", ["A dog."], template="raw").origin.pooling == "cls"


def test_an_edited_declaration_reruns_the_model_and_takes_no_dump_of_another_pooling(models):
    folder = copy_declaring(models / "bert", "cls")
    entries = {"m": {"source": str(folder)}}
    prepare_study(entries)
    assert run_embed("m").probe_poolings == ["cls"]
    former = DUMPS / "0"
    shutil.copytree(dump_folder("m", "main", "sentence"), former / "dump")
    shutil.copytree(tokens_folder("m", "main", "sentence"), former / "tokens")
    shutil.copytree(MODELS / "m", former / "model")

    pin = (PINS / "m.json").read_text()
    declare(folder, {"pooling_mode": "max"})
    prepare_study(entries)
    assert (PINS / "m.json").read_text() != pin
    assert run_embed("m").probe_poolings == ["max"]
    vectors = np.load(dump_folder("m", "main", "sentence") / "max_02.npy")
    expected = one_at_a_time(folder, TEXTS)["max"][2]
    assert relative_error(np.sort(vectors, axis=0), np.sort(expected, axis=0)) < 2e-3


def test_tuning_follows_the_declaration_and_an_earlier_head_keeps_its_pooling(models, capsys):
    entries = {"m": {"source": str(copy_declaring(models / "bert", "max"))}}
    tuning = {"base": "m", "source": "texts.csv", "epochs": 1}
    prepare_study(entries, finetune={"t": tuning | {"pooling": "cls"}})
    run_stage("finetune", "t")
    assert run_embed("t").auto.reason == "head"

    # As an earlier release left it: `auto` was asked for, and stood for cls.
    former = TUNINGS / "0"
    shutil.copytree(MODELS / "m", former / "base")
    shutil.copytree(MODELS / "t", former / "model")
    manifest = shutil.copytree(tuning_folder("t"), former / "results") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"pooling": "cls"', '"pooling": "auto"'))
    (former / "source_md5").write_text(path_md5(Path("texts.csv")))
    assert api.embed(former / "model", ["A dog."]).origin.pooling == "cls"
    for asked, pooling in (("cls", "cls"), ("auto", "max")):
        prepare_study(entries, finetune={"t": tuning | {"pooling": asked}})
        run_stage("finetune", "t")
        assert HEADS.read(MODELS / "t").pooling == pooling
        was_reused = "reused the training" in capsys.readouterr().out
        assert was_reused == (pooling == "cls")

    tuned = read_tuned(MODELS / "t", RuntimeSettings(device="cpu"))
    batch = [Encoded([2, 7, 8, 9, 3], (1, 4), []), Encoded([2, 7, 3], (1, 2), [])]
    poolings = {"max": lambda states: states[1:-1].max(0), "end": lambda states: states[-1]}
    for pooling, pool in poolings.items():
        tuned.pooling = pooling
        pooled = [pool(states_of(MODELS / "t", example.ids)[-1]) for example in batch]
        with torch.no_grad():
            expected = tuned.heads(torch.tensor(np.array(pooled)), 0)
            assert torch.allclose(tuned(batch)[0], expected, atol=1e-4)


def test_the_plan_refuses_what_the_run_would(models):
    entries = {"m": {"source": str(copy_declaring(models / "bert", "weightedmean"))}}
    write_params({"models": entries, "corpora.main": {"source": write_corpus()}})
    with pytest.raises(ValueError, match="which Layerscope lacks"):
        print_plan()


def test_the_methods_say_which_layers_and_pooling_each_model_had(models):
    source = str(copy_declaring(models / "bert", "mean"))
    entries = {
        "bert": {"source": str(models / "bert"), "layers": [1]},
        "sbert": {"source": source},
        "twin": {"source": source, "random_weights": True},
        "gpt2": {"source": str(models / "gpt2"), "pooling": "last"},
    }
    run_study({"models": entries, "corpora.main": {"source": write_corpus()}, **SMALL})
    report = html.unescape(page())
    for sentence in (
        "For bert, the probes read layer 1 of the residual stream (the last layer is 2).",
        "For gpt2, sbert and twin, the probes read layers 0 to 2 of the residual stream.",
        "For bert, the default pooling is 'cls', as the model has such a token",
        "For sbert and twin, the default pooling is 'mean', as the model's sentence-",
        "For gpt2, the probed vectors were pooled by 'last'.",
        "The pooling 'mean' is the mean over the text's own tokens",
        "For gpt2, the BOS token was put before each text.",
    ):
        assert report.count(sentence) == 1, sentence
    assert "last message" not in report
    assert "gpt2, the default pooling" not in report


def test_the_methods_say_which_message_was_pooled(models, here):
    talks = [json.dumps([TALK[0], {"role": "assistant", "content": text[:12]}]) for text in TEXTS]
    talks = list(dict.fromkeys(talks))
    source = table_file("talks.csv", messages=talks, label=np.resize(["a", "b"], len(talks)))
    template = "{% for m in messages %}{{ m.content }}[CLS]{% endfor %}"
    entry = {"source": str(chat_model(models / "gpt2", here / "chat", template))}
    run_study({"models": {"chatty": entry}, "corpora.main": {"source": source}, **SMALL})
    report = html.unescape(page())
    assert (
        "its last message is the text that was pooled. That message is the assistant's." in report
    )
    assert "For chatty, the default pooling is 'end'" in report
    assert "BOS token was put" not in report
