"""Steering a tiny model in which number decides the verb, and colour and a coin decide nothing."""

import contextlib
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.registry import presenters
from pipeline.analyses.steering.compute.choosing import choose
from pipeline.analyses.steering.compute.damage import repetition
from pipeline.analyses.steering.compute.splitting import split_prompts
from pipeline.analyses.steering.compute.trials import Measurement
from pipeline.analyses.steering.settings import SteerOptions
from pipeline.analyses.steering.stored import Trial, steering_folder
from pipeline.analyses.study import read_study
from pipeline.corpora.prompt_files import Prompt
from pipeline.errors import InputError
from pipeline.report.paper.entry import paper_entry
from pipeline.report.paper.settings import PaperSettings
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.store.fingerprint import folder_digest
from pipeline.store.params import read_params
from pipeline.store.scores import SCORES_FOLDER
from tests import agreement_model
from tests.in_process import page, run_stage, run_study, write_params
from tests.reading import end_labels, figure_of, panels_of, y_domains
from tests.study import ROOT
from tests.unit.test_generating import on_input

PLURAL_VERB = rf"\b{agreement_model.VERBS[1]}\b"
ENTRY = {
    "model": "tiny",
    "corpus": "main",
    "task": "number",
    "source": "prompts.csv",
    "neutral": "neutral.txt",
    "max_new_tokens": 1,
    "behaviour": {"pattern": PLURAL_VERB},
    "layers": [0, 1],
    "strengths": [1, 2, 4],
    "max_perplexity": 3,
    "ask": None,
}


def planted_params(model):
    table = agreement_model.sentences(600, 1)
    table.assign(text=table["good"].str.rpartition(" ")[0])[
        ["text", "number", "colour", "coin"]
    ].to_csv("corpus.csv", index=False)
    # After four fillers, only the verb can follow.
    prompts = agreement_model.sentences(500, 2)["good"].str.rpartition(" ")[0]
    prompts[prompts.str.count(" ") == 5].rename("prompt").to_csv("prompts.csv", index=False)
    Path("neutral.txt").write_text("\n".join(agreement_model.sentences(40, 3)["good"]))
    plural_noun = f"{agreement_model.ADJECTIVES[0]} {agreement_model.NOUNS[1]} {{text}}"
    entries = {
        "number": {
            "toward": "plural",
            "ablate": True,
            "ask": f"{{text}} {agreement_model.VERBS[0]}",
        },
        "away": {"strengths": [1, 2], "aim": "less", "layers": [[0, 1]]},
        "probed": {"toward": "plural", "direction": "probe"},
        "colour": {"task": "colour", "ablate": True, "ask": "{text}"},
        "coin": {"task": "coin", "ask": plural_noun},
        "mute": {"behaviour": {"pattern": "XYZ"}, "strengths": 1, "layers": 1},
        "harsh": {"toward": "plural", "strengths": [200, 400], "layers": 1},
    }
    return {
        "models": {"tiny": {"source": str(model)}},
        "corpora": {
            "main": {"source": "corpus.csv", "label_columns": ["number", "colour", "coin"]}
        },
        "probe.controls": False,
        "probe.baselines": [],
        "probe.folds": 0,
        "probe.keep": "all",
        "steer": {name: ENTRY | changes for name, changes in entries.items()},
    }


@pytest.fixture(scope="module")
def steered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steering")
    with contextlib.chdir(folder):
        params = planted_params(agreement_model.save(folder / "model"))
        return run_study(params), html.unescape(page()), params


def chosen_effects(study, measure="behaviour"):
    effects = study.table("steering")
    return effects[effects["chosen"] & (effects["measure"] == measure)].set_index(["run", "action"])


def findings_of(text, run):
    return text.partition(f"({run})</summary>")[2].partition("</ul>")[0]


def test_steering_is_found_for_the_feature_that_controls_the_output_and_no_other(steered):
    study, text, _ = steered
    effects = chosen_effects(study)
    for run in ("number", "probed"):
        assert effects.loc[(run, "add"), "significant"]
        assert effects.loc[(run, "add"), "value"] > 0.9
        assert "raises the behaviour from" in findings_of(text, run)
    assert "lowers the behaviour from" in findings_of(text, "away")
    for run in ("colour", "coin"):
        assert not effects.loc[run, "significant"].any()
        assert "is not shown to change the behaviour" in findings_of(text, run)
        assert "the behaviour from" not in findings_of(text, run)


def test_steering_is_compared_with_asking(steered):
    _, text, _ = steered
    assert "Steering does better than asking" in findings_of(text, "number")
    assert "Steering does worse than asking" in findings_of(text, "coin")
    assert "Steering is not shown to differ from asking" in findings_of(text, "colour")
    assert "that the test does not confirm" in findings_of(text, "colour")
    assert "that the test does not confirm" not in findings_of(text, "coin")
    assert "was not compared with asking" in findings_of(text, "probed")


def test_panels_in_one_unit_share_a_scale_and_say_which_way_they_steer(steered):
    markup = (steered[0].folder / "reports/index.html").read_text()
    number, colour = (
        panels_of(figure_of(markup, f"{run}_steering")) for run in ("number", "colour")
    )
    assert y_domains(number) == y_domains(colour)
    behaviour, _, _, repetition = y_domains(number)
    assert behaviour == repetition == [0, 1]
    assert end_labels(number[0]) == ["not steered", "toward plural →"]


def test_the_papers_figure_draws_the_behaviour_and_a_measure_of_damage(steered):
    study, _, _ = steered
    entry = {"figure": "steering", "runs": "number", "metric": "perplexity"}
    with contextlib.chdir(study.folder):
        results = read_study(read_params())
        files = paper_entry("s", PaperSettings.parse(entry), results, SCORES_FOLDER, presenters())
    drawing = " ".join(re.findall(r">([^<]+)</text>", files[".svg"].decode()))
    for words in (
        "Behaviour",
        "Perplexity",
        "strength",
        "asking in the prompt",
        "random directions",
    ):
        assert words in drawing
    assert "KL" not in drawing
    assert "A positive strength steers toward plural" in files[".tex"].decode()


def test_the_exported_answers_give_the_reported_behaviour(steered):
    study, _, _ = steered
    answers = study.answers("number").query("split == 'test' and chosen and action == 'ablate'")
    assert answers["prompt"].nunique() == len(answers) == 100
    share = answers["answer"].str.contains(PLURAL_VERB).mean()
    assert share == chosen_effects(study).loc[("number", "ablate"), "value"]


def test_a_grader_that_never_fires_is_warned_of(steered):
    warnings = steered[0].table("warnings")
    assert warnings.loc[warnings["message"].str.contains("same grade"), "task"].tolist() == ["mute"]


def test_the_report_says_when_no_trial_is_mild_enough(steered):
    study, text, _ = steered
    assert "so this is the mildest" in findings_of(text, "harsh")
    assert "so this is the mildest" not in findings_of(text, "number")
    assert chosen_effects(study).loc[("harsh", "add"), "strength"] == 200


def test_the_measures_equal_those_of_plain_hooks(steered):
    study, _, _ = steered
    network = transformers.AutoModelForCausalLM.from_pretrained(study.folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(study.folder / "model")
    effect = chosen_effects(study).loc[("number", "add")]
    layer = int(effect["layers"])
    vectors = study.vectors("number", layers=[layer])[0]
    is_plural = study.examples("number")["label"].eq("plural").to_numpy()
    step = vectors[is_plural].mean(0) - vectors[~is_plural].mean(0)
    np.testing.assert_allclose(study.direction("number").vector, step, atol=1e-4)

    @torch.no_grad()
    def predict(text, strength):
        ids = torch.tensor([tokenizer(text)["input_ids"]])
        with on_input(network.transformer.h[layer], lambda h: h + strength * torch.tensor(step)):
            return ids[0], network(ids).logits[0].log_softmax(1) / np.log(2)

    prompts = pd.read_parquet(study.folder / steering_folder("number") / "prompts.parquet")
    answers = [
        predict(text, effect["strength"])[1][-1].argmax()
        for text in prompts.query("split == 'test'")["text"]
    ]
    is_verb = [tokenizer.decode(token).strip("▁") == agreement_model.VERBS[1] for token in answers]
    assert effect["value"] == pytest.approx(np.mean(is_verb))

    neutral = sorted(
        (study.folder / "neutral.txt").read_text().splitlines(),
        key=lambda text: seeded_rank(text, 0),
    )
    bits = []
    divergences = []
    for text in neutral[1::2]:
        ids, plain = predict(text, 0)
        _, changed = predict(text, effect["strength"])
        bits += (-changed[:-1].gather(1, ids[1:, None])).flatten().tolist()
        divergences += (plain.exp2() * (plain - changed))[:-1].sum(1).tolist()
    for measure, expected in (
        ("perplexity", 2 ** np.mean(bits)),
        ("kl_divergence", np.mean(divergences)),
    ):
        assert chosen_effects(study, measure).loc[("number", "add"), "value"] == pytest.approx(
            expected, 1e-3
        )


def test_one_more_strength_computes_only_itself(steered, monkeypatch):
    study, _, params = steered
    monkeypatch.chdir(study.folder)
    write_params(
        params
        | {
            "steer": params["steer"]
            | {"more": params["steer"]["harsh"] | {"strengths": [200, 400, 800]}}
        }
    )
    tally = run_stage("steer", "more").cache.tally
    assert (tally["shards of dev answers", True], tally["shards of dev answers", False]) == (3, 1)
    assert tally["shards of test answers", False] == 1 + 5


def test_a_direction_is_not_fitted_on_the_prompts_that_test_it(steered, monkeypatch, capsys):
    study, _, params = steered
    monkeypatch.chdir(study.folder)
    same = ENTRY | {"source": "corpus.csv", "strengths": 1, "layers": 1, "controls": 3}
    write_params(params | {"steer": {"same": same, "probe": same | {"direction": "probe"}}})
    run_stage("steer", "same")
    assert "hold test prompts, so the direction was fitted without them" in capsys.readouterr().err
    assert api.open_study().direction("same").header.examples == pytest.approx(200, abs=5)
    with pytest.raises(InputError, match="cannot be fitted on them"):
        run_stage("steer", "probe")


@pytest.mark.slow
def test_a_cluster_gives_the_local_results(steered, monkeypatch):
    from distributed import LocalCluster

    study, _, params = steered
    monkeypatch.chdir(study.folder)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    local = folder_digest(steering_folder("number"))
    with LocalCluster(1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        runtime = {"runtime.cluster": cluster.scheduler_address, "runtime.max_kept": 0}
        write_params(params | runtime)
        run_stage("steer", "number")
    assert folder_digest(steering_folder("number")) == local


def measured(behaviour, bits=1.0, repeated=0.0, divergence=0.0):
    answers = pd.DataFrame({"behaviour": [behaviour], "repetition": [repeated]})
    return Measurement(
        answers, pd.DataFrame({"tokens": [1], "bits": bits, "divergence": divergence})
    )


def test_the_choice_keeps_within_the_limits_and_prefers_the_mildest():
    entry = {
        key: value
        for key, value in ENTRY.items()
        if key not in ("source", "neutral", "max_perplexity")
    }
    dev = {
        Trial(): measured(0.5),
        Trial("add", (1,), 1): measured(0.8, divergence=0.2),
        Trial("add", (2,), 1): measured(0.8, divergence=0.1),
        Trial("add", (1,), 2): measured(1, bits=2),
        Trial("add", (2,), 2): measured(1, repeated=0.5),
        Trial("ablate", (1,)): measured(0.1),
        Trial("ablate", (2,)): measured(0.6),
    }
    assert choose(SteerOptions(**entry), dev) == [Trial("add", (2,), 1), Trial("ablate", (1,))]
    assert choose(SteerOptions(**entry, aim="less"), dev)[1] == Trial("ablate", (2,))
    assert repetition([1, 2, 3, 4]) == repetition([1]) == 0
    assert repetition([7] * 6) == 0.75


def test_a_files_own_test_prompts_take_no_part_in_the_choice():
    splits = ["test"] * 10 + ["train"] * 8
    prompts = [
        Prompt(f"Prompt {chr(97 + n)}", {}, {}, None, split) for n, split in enumerate(splits)
    ]
    by_split = split_prompts([*prompts, Prompt("prompt a!", {}, {}, None, "train")], seed=0)
    assert [len(by_split[split]) for split in ("dev", "test")] == [8, 10]
    with pytest.raises(InputError, match="there are 2 and 10"):
        split_prompts(prompts[:12], seed=0)
