"""From prompts to probed answers, through the stages."""

import contextlib
import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.generation.compute import jobs
from pipeline.analyses.generation.stored import answers_folder
from pipeline.commands.answers import export_answers
from pipeline.commands.check import check_sources
from pipeline.corpora.sample.grammar import generate
from pipeline.errors import InputError
from pipeline.stages.preflight import check_params
from pipeline.store.fingerprint import folder_digest
from pipeline.store.params import read_params
from pipeline.vectors import sharding
from tests.in_process import page, run_stage, run_study, write_params
from tests.unit.test_prompts import chat_model

TEXTS = list(dict.fromkeys(" ".join(row.words[:5]) for row in generate(400, 0)))[:120]
SAMPLING = {"max_new_tokens": 5, "temperature": 0.4, "samples": 2}


def stored_answers():
    return pd.read_parquet(answers_folder("main") / "answers.parquet")


def answering(source, **changes):
    pd.DataFrame({"prompt": TEXTS}).to_csv("prompts.csv", index=False)
    return {
        "models": {"tiny": {"source": str(source)}},
        "generate": {"main": {"model": "tiny", "source": "prompts.csv"} | SAMPLING},
        "corpora": {"main": {"source": "data/derived/answers/main"}},
        "grade": {"has_e": {"pattern": "e"}},
        "embed.pooling": ["before", "mean"],
        "embed.dtype": "float32",
        "probe.controls": False,
        "probe.baselines": ["majority", "lexical"],
        "probe.metric": "auroc",
    } | changes


def generate_and_grade(params):
    write_params(params)
    run_stage("locate")
    run_stage("model", "tiny")
    stage = run_stage("generate", "main")
    run_stage("grade", "main")
    return stage


@pytest.fixture(scope="module")
def probed(models, tmp_path_factory):
    """One label is the model's own confidence, and the other the prompt's last word."""
    folder = tmp_path_factory.mktemp("answers")
    with contextlib.chdir(folder):
        params = answering(models / "gpt2")
        generate_and_grade(params)
        export_answers(None, Path("labelled.csv"))
        table = pd.read_csv("labelled.csv")
        table["sure"] = table["logprob"] > table["logprob"].median()
        last_words = table["prompt"].str.split().str[-1]
        table["ending"] = last_words.isin(last_words.value_counts().index[:3])
        words = table["answer"].str.findall(r"\w\w+").explode()
        table["saying"] = words.isin(words.value_counts().index[:8]).groupby(level=0).any()
        table[::-1].to_csv("labelled.csv", index=False)
        params["grade"] = {
            name: {"source": "labelled.csv"} for name in ("sure", "ending", "saying")
        }
        return run_study(params), html.unescape(page()), stored_answers()


def test_vectors_are_those_of_the_generated_tokens(probed, models):
    study, _, answers = probed
    network = transformers.AutoModel.from_pretrained(models / "gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "gpt2")
    texts = study.examples("sure")["text"].tolist()
    retokenized_differently = 0
    for row in answers[:20].itertuples():
        ids = torch.tensor([[*row.prompt_ids, *row.ids]])
        states = network(ids, output_hidden_states=True).hidden_states[1][0].detach()
        index = texts.index(f"␞user: {row.prompt}\n␞assistant: {row.text}")
        length = len(row.prompt_ids)
        for pooling, expected in (
            ("before", states[length - 1]),
            ("mean", states[length:].mean(0)),
        ):
            vectors = study.vectors("sure", pooling=pooling, layers=[1])
            np.testing.assert_allclose(vectors[0, index], expected, atol=1e-4)
        retokenized_differently += tokenizer(row.text)["input_ids"] != list(row.ids)
    assert retokenized_differently


def test_the_answers_to_one_prompt_stay_in_one_split(probed):
    examples = probed[0].examples("sure")
    by_prompt = examples.groupby(examples["text"].str.partition("\n")[0])
    assert by_prompt.size().eq(2).all()
    assert by_prompt[["split", "group"]].nunique().eq(1).all(axis=None)


def test_a_layer_adds_to_the_confidence_only_where_that_does_not_tell_all(probed):
    study, text, _ = probed
    added = study.table("conditional").query("scope == 'best' and metric == 'auroc'")
    added = added.set_index(["task", "pooling"])
    assert set(added["given"]) == {"confidence"}
    assert added.loc["sure", "alone"].min() > 0.97
    assert not (added.loc["sure", "significant"] & (added.loc["sure", "difference"] > 0)).any()
    assert added.loc[("ending", "before"), "significant"]
    assert added.loc[("ending", "before"), "difference"] > 0.2
    assert "below the best baseline, the model's own confidence" in text
    assert "beyond the model's own confidence" in text


def test_before_the_answer_no_baseline_reads_its_words(probed):
    scores = probed[0].table("probes").query("task == 'saying' and metric == 'auroc'")
    scores = scores.groupby(["pooling", "condition"])["value"].first()
    assert scores["mean", "bag_of_words"] > scores["before", "prompt_bag_of_words"] + 0.2
    assert "bag_of_words" not in scores["before"]


def test_cut_off_answers_are_counted_and_marked(probed):
    study, text, answers = probed
    assert f"{answers['cut_off'].sum()} of them were cut off at the limit of 5 tokens" in text
    assert "[cut off]" in text
    assert "of those that were cut off" not in text
    assert study.answers()["cut_off"].equals(answers["cut_off"])
    assert "Of 240 graded answers, sure is 'False' for 50.0%" in text


def test_a_killed_run_resumes_and_a_longer_file_reuses_its_answers(models, here, monkeypatch):
    monkeypatch.setattr(sharding, "_MAX_SENTENCES", 60)
    params = answering(models / "gpt2")
    answer_shard = jobs._answer_shard
    calls = []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return answer_shard(*arguments)

    monkeypatch.setattr(jobs, "_answer_shard", counted)
    with pytest.raises(KeyboardInterrupt):
        generate_and_grade(params)
    stage = generate_and_grade(params)
    assert len(calls) == stage.cache.tally["shards of answers", False] + 1
    resumed = stored_answers()
    alone = api.generate(models / "gpt2", TEXTS, **SAMPLING)
    assert resumed["ids"].map(list).tolist() == alone["ids"].tolist()

    pd.DataFrame({"prompt": [*TEXTS, "One more"]}).to_csv("prompts.csv", index=False)
    assert generate_and_grade(params).cache.tally["shards of answers", False] <= 2
    assert stored_answers()["text"][:-2].equals(resumed["text"])


def test_a_grader_that_fails_is_named_and_the_answers_are_kept(models, here):
    Path("failing_grader.py").write_text("def grade(answer, row):\n    return row['missing']\n")
    params = answering(models / "gpt2", grade={"mine": {"function": "failing_grader:grade"}})
    with pytest.raises(
        InputError, match=r"grade.mine: failing_grader:grade failed at line 2 .*KeyError"
    ):
        generate_and_grade(params)
    answers = folder_digest(answers_folder("main"))
    with pytest.warns(UserWarning, match="not graded yet"):
        assert len(api.open_study().answers()) == 240

    Path("mended_grader.py").write_text(
        "def grade(answer, row):\n    return len(row['prompt']) / 2\n"
    )
    write_params(params | {"grade": {"mine": {"function": "mended_grader:grade"}}})
    run_stage("locate")
    run_stage("grade", "main")
    graded = api.open_study().answers()
    assert graded["mine"].astype(float).equals(graded["prompt"].str.len() / 2)
    assert folder_digest(answers_folder("main")) == answers


def test_other_models_and_token_probes_read_chat_answers_in_a_private_study(models, here, capsys):
    chat = chat_model(models / "gpt2", here / "chat")
    # Many tokens end an answer, so some answers are empty.
    (chat / "generation_config.json").write_text(f'{{"eos_token_id": {list(range(5, 900, 6))}}}')
    params = answering(chat, **{"probe.kinds": ["token_mean"], "probe.folds": 0})
    params["models"] = {"tiny": {"source": "chat", "template": "chat"}}
    params["models"]["bert"] = {"source": str(models / "bert")}
    Path("data/private").mkdir(parents=True)
    params["generate"]["main"]["source"] = shutil.move("prompts.csv", "data/private")
    write_params(params)
    check_sources([], {})
    assert "generate.main: 120 prompts" in capsys.readouterr().out

    study = run_study(params)
    assert study.answers()["tokens"].eq(0).any()
    assert len(study.examples("has_e", model="tiny")) == 240
    # A longer answer is likelier to hold any letter.
    assert study.table("grades")["depends_on_cut_off"].all()
    assert "cut off" in set(study.table("warnings")["kind"])
    assert "of those that were cut off" in page()
    assert set(study.table("best_layers")["model"]) == {"tiny", "bert"}
    published = "".join(path.read_text() for path in Path("reports").rglob("*.*"))
    assert not [text for text in TEXTS if text in published]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"corpora": {"main": {"source": "data/derived/answers/mian"}}}, "Did you mean 'main'"),
        (
            {"corpora": {"main": {"source": "data/derived/answers/main", "trim": False}}},
            "generate.main",
        ),
        ({"grade": {"mine": {"pattern": "a", "answers": "other"}}}, "no 'other' under `generate`"),
        ({"models": {"tiny": {"source": "x", "random_weights": True}}}, "'tiny' cannot generate"),
    ],
)
def test_params_that_do_not_fit_together_are_refused(here, changes, message):
    write_params(answering("model", **changes))
    with pytest.raises(InputError, match=message):
        check_params(read_params())


def test_a_masked_model_is_refused_by_its_name(models, here):
    with pytest.raises(InputError, match="'tiny' cannot generate: this bert"):
        generate_and_grade(answering(models / "bert"))
