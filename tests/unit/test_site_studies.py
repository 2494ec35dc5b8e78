"""Sites, chosen layers and each model's own options, from params to the report."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.analyses.probing.presentation.probe_sections import _training_figures
from pipeline.commands.predict import write_predictions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.sites import Site
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stages.model_options import model_options
from pipeline.store.study_results import SeriesStep
from pipeline.vectors.extraction import Extractor
from tests import tiny_models
from tests.in_process import page, run_study, table_file
from tests.oracles import relative_error
from tests.study import PROBES_ALONE
from tests.unit.test_fast_paths import batch_of
from tests.unit.test_prompts import chat_model, render_chat, user

TEXTS = [f"The {animal} saw {n} birds." for n, animal in product(range(80), ("dog", "cat"))]
LABELS = ["dog", "cat"] * 80


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return tiny_models.save_model("llama", tmp_path_factory.mktemp("deep"), layers=6)


def corpus(name="a.csv", texts=TEXTS):
    return {"source": table_file(name, text=texts, label=LABELS)}


def test_a_pass_ends_at_the_last_layer_that_is_needed(deep):
    model = LanguageModel.load(Checkpoint(str(deep)), RuntimeSettings(device="cpu"))
    ran = set()
    model.require_sites([Site("mlp", 2)])
    for number, block in enumerate(model.network.layers, start=1):
        block.self_attn.register_forward_hook(lambda *_, number=number: ran.add(number) or None)
    model.states(batch_of(9, 4, 2), [Site("residual", 3), Site("mlp", 2)])
    assert ran == {1, 2, 3}


def test_the_apis_tables_give_chosen_layers_their_own_numbers(deep):
    vectors = api.embed(deep, TEXTS, layers=[-1, 2], site="mlp")
    assert relative_error(vectors, api.embed(deep, TEXTS, site="mlp")[[5, 1]]) < 1e-5
    assert api.probe(vectors, LABELS)["layer"].unique().tolist() == [6, 2]
    assert set(api.similarity(vectors, measures="cka")["layer_b"]) == {2, 6}
    probe = api.fit_probe(vectors, LABELS)
    assert probe.layers == [6, 2]
    with pytest.raises(ValueError, match="`site` is residual, not mlp"):
        probe.predict(api.embed(deep, TEXTS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": [7]}, "layers 0 to 6 at residual, and not 7"),
        ({"layers": [0], "site": "mlp"}, "layers 1 to 6 at mlp, and not 0"),
        ({"layers": []}, "layers: .*at least 1"),
        ({"layers": ["3..1", 0]}, "a range goes upward"),
        ({"layers": [1.5]}, "layers: .*integer"),
        ({"site": "head"}, "'mlp', 'heads' or 'neurons'"),
        ({"precision": "int8"}, "'float32' or 'bfloat16'"),
    ],
)
def test_a_wrong_layer_or_site_is_named(deep, options, message):
    with pytest.raises(ValueError, match=message):
        api.embed(deep, TEXTS[:2], **options)


def test_a_signal_planted_at_one_site_and_layer_is_reported_there(deep, here, monkeypatch):
    tokenizer = Checkpoint(str(deep)).tokenizer

    def planted(extractor, sentences, frame, poolings, layers, dtype, write):
        stacks = extractor(sentences, frame, poolings, layers)
        random = np.random.default_rng(0)
        is_dog = np.array(
            ["dog" in tokenizer.decode(text.ids).replace(" ", "") for text in sentences]
        )
        for view, stack in stacks.items():
            stack[:] = random.normal(size=stack.shape)
            if view.site == "mlp":
                stack[layers["mlp"].index(4), :, 0] += 8 * is_dog
            for index, vectors in enumerate(stack):
                write(view, index, np.arange(len(vectors)), vectors.astype(dtype))
        return False

    monkeypatch.setattr(Extractor, "stream", planted)
    changes = {"embed.sites": ["residual", "mlp"], "embed.layers": [0, "3..5"], "probe.folds": 3}
    changes |= {"models": {"deep": {"source": str(deep)}}, "probe.keep": [0, 5]}
    changes |= {"similarity.measures": "cka", "similarity.standardise": False}
    changes |= {"corpora": {"a": corpus(), "b": corpus("b.csv", [t[:-1] for t in TEXTS])}}
    changes |= {"transfer": {"b": {"trained_on": "a"}}, "probe.beyond_layer": 3}
    changes |= {"report.paper": {"alike": {"figure": "similarity"}}}
    study = run_study(PROBES_ALONE | changes)

    scores = study.table("probes").query("condition == 'task'")
    assert scores.groupby("site")["layer"].unique().map(list).to_dict() == {
        "residual": [0, 3, 4, 5],
        "mlp": [3, 4, 5],
    }
    best = (
        pd.read_csv("reports/generated/tables/best_layers.csv")
        .query("corpus == 'a'")
        .set_index("site")
    )
    assert best.loc["mlp", ["pooling", "layer", "value"]].tolist() == ["mean", 4, 1]
    assert best["above_chance"].to_dict() == {"residual": False, "mlp": True}
    assert "deep (mean of the MLP output) on a: sentences" in page()
    assert page().count("label is read at layer 4") == 2
    added = study.table("conditional").query("significant and scope == 'layer' and difference > 0")
    assert set(zip(added["site"], added["layer"], strict=True)) == {("mlp", 4)}
    moved = study.table("transfer").query("trained_on != tested_on and metric == 'accuracy'")
    moved = moved.query("site == 'mlp'").set_index("layer")
    assert moved["chosen"].to_dict() == {4: True, 5: False}
    assert moved.loc[4, "value"] == 1

    stacks = [study.vectors(corpus="a", site=site) for site in ("residual", "mlp")]
    cells = study.table("similarity").query("corpus == 'a' and condition == 'observed'")
    cell = cells.query("site_a == 'residual' and layer_a == 3 and site_b == 'mlp' and layer_b == 5")
    assert len(cells) == 7 * 7
    assert cell["value"].item() == pytest.approx(api.cka(stacks[0][1], stacks[1][2]), abs=1e-6)
    assert set(
        re.findall(r">(deep.*?)<", Path("reports/generated/paper/alike.svg").read_text())
    ) == {"deep, layer"}


def test_each_model_has_its_own_template_pooling_and_precision(models, here):
    chatty = chat_model(models / "llama", here / "chatty")
    overrides = {
        "template": "chat",
        "system": "Be <b>brief</b>.",
        "pooling": "end",
        "sites": "attention",
    }
    entries = {"chatty": {"source": "chatty", **overrides}}
    entries["bert"] = {"source": str(models / "bert"), "precision": "bfloat16", "layers": [1]}
    changes = {"models": entries, "embed.dtype": "float32", "embed.template": "So: {text}"}
    study = run_study(PROBES_ALONE | changes | {"corpora": {"a": corpus()}})

    texts = study.examples(model="chatty")["text"]
    asked = {"template": "chat", "system": overrides["system"], "site": "attention"}
    expected = api.embed(chatty, texts, "end", **asked)
    assert relative_error(study.vectors(model="chatty"), expected) < 1e-4
    expected = api.embed(models / "bert", texts, template="So: {text}", layers=1)
    assert 1e-4 < relative_error(study.vectors(model="bert"), expected) < 0.05
    assert "chatty read each text inside its chat template, with the system prompt" in page()
    assert "<b>brief" not in page()
    assert "bert ran in bfloat16" in page()
    assert "comparisons" not in study.tables, "their sites differ"

    write_predictions("chatty", Path("a.csv"), Path("out.csv"), {}, "cpu", {"layer": None})
    probe = study.probe(model="chatty")
    np.testing.assert_allclose(
        pd.read_csv("out.csv")["p_cat"],
        probe.predict_proba(api.embed(chatty, TEXTS, "end", **asked))[0, :, 0],
        atol=1e-3,
    )
    with pytest.raises(ValueError, match="`template` is None, not chat"):
        probe.predict(api.embed(chatty, TEXTS, "end", site="attention"))


def test_conversations_go_from_a_file_to_a_report(models, here):
    chatty = chat_model(models / "gpt2", here / "chatty")
    # The label is in the first message alone, and the target in both.
    talks = [
        [*user(text), {"role": "assistant", "content": f"Were there {n // 2} birds?"}]
        for n, text in enumerate(TEXTS)
    ]
    rows = [
        json.dumps({"messages": talk, "label": label, "about": "birds"})
        for talk, label in zip(talks, LABELS, strict=True)
    ]
    Path("a.jsonl").write_text("\n".join(rows))
    corpora = {"a": {"source": "a.jsonl"}, "b": {"source": "a.jsonl", "target_column": "about"}}
    changes = {"models": {"chatty": {"source": "chatty"}}, "embed.dtype": "float32"}
    study = run_study(changes | {"corpora": corpora})
    actual = study.vectors(corpus="a")
    assert len(study.examples(corpus="a")) == 160
    assert relative_error(actual, api.embed(chatty, study.examples(corpus="a")["text"])) < 1e-4
    assert set(study.examples(corpus="b")["text"]) == {"birds"}
    scores = study.table("probes").query("corpus == 'a' and metric == 'accuracy'")
    scores = scores.set_index(["condition", "layer"])["value"]
    assert scores["task", 0] < 0.7 < 0.9 < scores["task", 2]
    assert scores["bag_of_words", 0] > 0.9, "a baseline sees all that the model saw"


def test_finished_prompts_keep_their_last_line_break(models, here):
    chatty = chat_model(models / "gpt2", here / "chatty")
    entry = corpus(texts=[render_chat(chatty, user(text)) for text in TEXTS])
    changes = {"models": {"chatty": {"source": "chatty"}}, "embed.dtype": "float32"}
    changes |= PROBES_ALONE | {"embed.template": "raw", "embed.pooling": "end"}
    with pytest.raises(ValueError, match="set `trim: false`"):
        run_study(changes | {"corpora": {"a": entry}})
    study = run_study(changes | {"corpora": {"a": entry | {"trim": False}}})
    texts = study.examples()["text"].str.extract(r"user\n(.*)\[CLS\]")[0]
    assert relative_error(study.vectors(), api.embed(chatty, texts, "end", template="chat")) < 1e-4
    with pytest.warns(UserWarning, match="look like finished prompts"):
        api.read_corpus(corpus(texts=[f"<|user|>{text}\n" for text in TEXTS])["source"])


@pytest.mark.parametrize("pooling", ["cls", "end"])
def test_a_pooling_that_ignores_the_targets_is_refused_before_the_run(models, here, pooling):
    entry = {"source": table_file("a.csv", text=TEXTS, label=LABELS, about=LABELS)}
    changes = {"models": {"bert": {"source": str(models / "bert"), "pooling": pooling}}}
    with pytest.raises(ValueError, match=f"corpora.a: bert's pooling '{pooling}' would ignore"):
        run_study(changes | {"corpora": {"a": entry | {"target_column": "about"}}})


def test_models_are_compared_at_the_layers_of_like_depth_that_both_have(models, deep, here):
    entries = {"deep": {"source": str(deep), "layers": [1, 3, 4]}}
    entries["gpt2"] = {"source": str(models / "gpt2")}
    study = run_study(PROBES_ALONE | {"models": entries, "corpora": {"a": corpus()}})
    tests = study.table("comparisons").query("scope == 'layer'")
    assert tests[["layer_a", "layer_b"]].to_numpy().tolist() == [[1, 3]]
    assert set(study.table("probes")["site"]) == {"residual"}


def test_a_models_own_options_touch_no_other_stage():
    def options(embed, **overrides):
        params = {"models": {"m": {"source": "x", **overrides}}, "finetune": {"t": {"base": "m"}}}
        return model_options(params | {"embed": embed}, "t")

    before = options({})
    after = options({}, pooling="end")
    assert [part for part in before if before[part] != after[part]] == ["embed"]
    chat = {"template": "chat", "system": "Bark."}
    assert options(chat, template="none") == options({}, template="none")
    assert options({"precision": "bfloat16"})["precision"] == {}, "surprisal keeps its meaning"


def test_the_heatmap_of_training_steps_shows_one_site():
    views = [("mlp", 1), ("mlp", 2), ("residual", 0), ("residual", 1), ("residual", 2)]
    scores = pd.DataFrame(views, columns=["site", "layer"]).assign(
        corpus="a", unit="sentence", model="early", pooling="mean", task="t", condition="task",
        metric="accuracy", value=[0.6, 0.7, 0.1, 0.2, 0.3],
    )  # fmt: skip
    (figure,) = _training_figures(scores, {"early": SeriesStep("training", 0)}, "a")
    assert [cell["value"] for cell in figure.spec["concat"][0]["data"]["values"]] == [0.6, 0.7]
