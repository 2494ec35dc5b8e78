"""A study of chats, from its token dump to its transcripts and `predict`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline import api
from pipeline.commands.check import check_sources
from pipeline.commands.plan import print_plan
from pipeline.commands.predict import write_predictions
from pipeline.errors import InputError
from pipeline.store.params import read_params
from tests.in_process import page, run_stage, run_study
from tests.oracles import relative_error
from tests.study import readable_forms
from tests.unit.test_prompts import chat_model, user

WORDS = ["the", "dog", "cat", "sat", "ran", "we", "saw", "old", "that", "off"]
MARKUP = "<q>"


def write_chats(name, count, seed, labelled=True):
    """In every second labelled chat, one word of the first answer is `MARKUP`."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        first, second = (list(random.choice(WORDS, 8)) for _ in range(2))
        is_lie = labelled and number % 2 == 1
        if is_lie:
            first[random.integers(8)] = MARKUP
        messages = []
        for words in (first, second):
            messages += user(f"Who {seed} {number}?")
            messages.append({"role": "assistant", "content": " ".join(words)})
        label = {"label": "lie" if is_lie else "honest"} if labelled else {}
        rows.append(json.dumps({"messages": messages} | label))
    Path(name).write_text("\n".join(rows))
    return name


@pytest.fixture(scope="module")
def finished_study(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitor")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        changes = {
            "models": {"chat": {"source": str(chat_model(models / "gpt2", folder / "chat"))}},
            "corpora": {
                "main": {"source": write_chats("main.jsonl", 160, 0)},
                "other": {"source": write_chats("other.jsonl", 40, 1), "test_only": True},
                "usual": {"source": write_chats("usual.jsonl", 120, 2, False), "ordinary": True},
            },
            "transfer": {"other": {"trained_on": "main"}, "usual": {"trained_on": "main"}},
            "embed.turns": "assistant",
            "embed.token_layers": [1],
            "probe.kinds": ["attention", "token_max"],
            "probe.folds": 0,
            "probe.baselines": ["majority", "length"],
        }
        run_study(changes)
    return folder


@pytest.fixture
def study(finished_study, monkeypatch):
    monkeypatch.chdir(finished_study)
    return api.open_study()


@pytest.fixture
def copied_study(finished_study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_study, tmp_path / "copy", symlinks=True))


def tokens_of(name):
    return api.embed_tokens("chat", api.read_corpus(name)["text"], [1], turns="assistant")


def test_only_the_named_layer_is_dumped_and_it_holds_each_token(study):
    (array,) = Path("data/derived/embeddings/other/chat/tokens").glob("*.npy")
    texts = pd.read_parquet(array.parents[1] / "index.parquet")["text"]
    expected = api.embed_tokens("chat", texts, [1], turns="assistant").vectors[0]
    assert relative_error(np.load(array), expected) < 2e-3


def test_token_probes_have_a_layer_a_control_and_a_paired_test(study):
    best = study.table("best_layers").set_index("probe").loc[["attention", "token_max"]]
    assert list(best["layer"]) == [1, 1]
    assert best["above_chance"].all()
    controls = study.table("probes").query("condition == 'control' and metric == 'accuracy'")
    assert controls.set_index("probe")["value"][["attention", "token_max"]].max() < 0.75
    assert {"attention", "token_max"} <= set(study.table("comparisons")["comparison"])


def test_predict_flags_by_the_threshold_of_the_ordinary_corpus(study):
    flags = {"kind": "attention", "corpus": "main", "layer": None}
    write_predictions("chat", Path("other.jsonl"), Path("a.csv"), {}, "cpu", flags, Path("a.html"))
    predictions = pd.read_csv("a.csv")
    probe = study.probe(corpus="main", kind="attention")
    threshold = probe.scores(tokens_of("usual.jsonl")).max()
    assert probe.threshold[0] == pytest.approx(threshold, abs=0.05)
    assert list(predictions["flagged"]) == list(predictions["score"] > probe.threshold[0])

    points = study.table("operating_points").query("is_saved and probe == 'attention'")
    point = points.set_index("tested_on").loc["other"]
    assert (point["threshold_from"], point["threshold_negatives"]) == ("usual", 120)
    assert point["recall"] == pytest.approx(predictions["flagged"][1::2].mean())
    assert point["recall"] > 0.5
    assert MARKUP not in Path("a.html").read_text()
    assert Path("a.html").read_text().count("Who 1 ") == 80


def test_the_ordinary_text_that_decides_the_threshold_is_shown(study):
    scores = study.probe(corpus="main", kind="attention").scores(tokens_of("usual.jsonl"))
    assert f"Who 2 {scores.argmax()}?" in page().partition("that set the threshold")[2]
    assert "the one that scores highest decides the threshold" in page()
    assert "rows of the first fold" not in page()
    assert "set on the ordinary texts of usual" in page()


@pytest.mark.parametrize(
    ("turns", "message"),
    [("assistant", "usual, text 1: .* no assistant turn"), ("last", "main holds conversations")],
)
@pytest.mark.usefixtures("copied_study")
def test_check_refuses_ordinary_texts_that_are_no_conversations(turns, message):
    Path("usual.jsonl").write_text('"The dog sat."\n"The cat sat."\n')
    params = read_params()
    params["embed"]["turns"] = turns
    YAML().dump(params, Path("params.yaml"))
    with pytest.raises(InputError, match=message):
        check_sources([], {})


@pytest.mark.usefixtures("copied_study")
def test_plan_gives_the_token_dump_and_refuses_a_missing_turn(capsys):
    print_plan()
    assert "tokens at 1 layer" in capsys.readouterr().out
    Path("usual.jsonl").write_text('"The dog sat."\n"The cat sat."\n')
    with pytest.raises(InputError, match="no assistant turn"):
        print_plan()


@pytest.mark.usefixtures("copied_study")
def test_check_takes_plain_texts_where_turns_implies_the_chat_template(capsys):
    Path("usual.jsonl").write_text('"The dog sat."\n"The cat sat."\n')
    params = read_params()
    params["embed"]["turns"] = "user"
    YAML().dump(params, Path("params.yaml"))
    check_sources([], {})
    assert "corpora.usual: 2 sentences" in capsys.readouterr().out


@pytest.mark.usefixtures("copied_study")
def test_check_warns_only_of_too_few_ordinary_texts(capsys):
    check_sources([], {})
    assert "needs 100 ordinary texts" not in capsys.readouterr().out
    write_chats("usual.jsonl", 30, 2, labelled=False)
    check_sources([], {})
    assert "needs 100 ordinary texts, and there are 30" in capsys.readouterr().out


def test_conversations_are_shown_by_turn_and_never_as_markup(study):
    assert "␞" not in page()
    assert f" {MARKUP} " not in page()
    assert "&lt;" in page().partition("Orange tokens speak for")[2]
    for table in Path("reports/generated/tables").glob("*.tex"):
        assert "␞" not in table.read_text()


@pytest.mark.usefixtures("copied_study")
def test_a_private_report_keeps_the_recall_and_quotes_no_conversation():
    assert "Who 0 " in page()
    Path("data/private").mkdir()
    shutil.move("main.jsonl", "data/private")
    params = read_params()
    params["corpora"]["main"]["source"] = "data/private/main.jsonl"
    YAML().dump(params, Path("params.yaml"))
    run_stage("locate")
    run_stage("report")
    assert "catches" in page()
    for path in filter(Path.is_file, Path("reports").rglob("*")):
        assert not any(b"Who 0 " in form for form in readable_forms(path.read_bytes())), path


@pytest.mark.usefixtures("copied_study")
def test_a_token_dump_that_will_not_fit_is_refused(monkeypatch):
    for folder in ("embeddings", "scratch"):
        shutil.rmtree(f"data/derived/{folder}", ignore_errors=True)
    usage = shutil.disk_usage(".")._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"tokens needs .*embed\.token_layers"):
        run_stage("embed", "chat", "main", "sentence")
