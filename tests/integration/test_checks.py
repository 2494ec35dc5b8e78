"""Word probes, twins, fine-tuning and surprisal, through DVC."""

import pandas as pd
import pytest

from pipeline.corpora.sample.grammar import generate
from tests.unit.test_surprisal import suite_file


@pytest.mark.slow
def test_every_check_joins_without_redoing_a_dump(study):
    study.set(
        {
            "words.models": ["bert"],
            "words.structural_rank": 8,
            "probe.seeds": 1,
            "probe.tasks": ["BShift"],
        }
    )
    study.set({"probe.profile": True, "probe.code_length": True, "probe.folds": 3})
    study.set({"models.gpt2": {"source": "tiny/bert", "random_weights": True, "seed": 1}})
    study.set({"words.kinds": ["mass_mean"], "similarity.measures": ["cka", "procrustes"]})
    ran = study.stages_run()
    assert "embed_words@bert-main" in ran
    assert not {"tokenize@bert-main", "embed@bert-main"} & ran

    probes = study.table("probes").query("model == 'bert'")
    assert {"uuas", "distance_spearman", "depth_spearman", "root_accuracy"} == set(
        probes.query("probe == 'structural'")["metric"]
    )
    assert {"selectivity", "information", "compression", "r2", "rmse", "spearman"} < set(
        probes["metric"]
    )
    assert {"chain", "word_identity", "random_weights", "mean"} < set(probes["condition"])
    twin = study.table("probes").query(
        "model == 'gpt2' and condition == 'task' and metric == 'accuracy'"
    )
    assert list(
        probes.query("condition == 'random_weights' and metric == 'accuracy'")["value"]
    ) == list(twin["value"])
    assert set(study.table("similarity")["unit"]) == {"sentence", "word"}
    assert set(probes.query("probe == 'mass_mean'")["unit"]) == {"word"}
    assert set(study.table("trees")["tree"]) == {"gold", "predicted"}
    assert 'id="main_bert_trees"' in (study.folder / "reports/index.html").read_text()
    assert (
        len(
            pd.read_parquet(
                study.folder / "data/derived/results/probes/main/bert/task_00_examples.parquet"
            )
        )
        == 120
    )


@pytest.mark.slow
def test_a_tuned_model_is_a_model_like_any_other(study):
    sentences = [s for s in generate(300, 0) if len(s.text) < 55]
    rows = [(n, word, len(word) + 0.5) for n, s in enumerate(sentences) for word in s.words]
    pd.DataFrame(rows, columns=["sentence_id", "word", "TRT"]).to_csv(
        study.folder / "gaze.csv", index=False
    )
    suite = suite_file(study.folder, "(3;%a%) < (3;%b-x%)").name
    study.set(
        {
            "probe.tasks": ["SentLen"],
            "finetune": {
                "gaze": {"base": "bert", "source": "gaze.csv", "epochs": 1, "seeds": [0, 1]}
            },
        }
    )
    study.set(
        {
            "surprisal": {
                "suite": {"model": "gpt2", "source": suite, "suites": "all"},
                "times": {"model": "gpt2", "source": "gaze.csv", "reading_time": "TRT"},
                "gazed": {"model": "gaze", "source": suite, "suites": "all", "target": "TRT"},
            }
        }
    )
    study.run("dvc", "repro")
    assert set(study.table("finetune")["condition"]) == {
        *"task mean length word_identity surface length_frequency".split()
    }
    assert "gaze" in set(study.table("probes")["model"]) & set(study.table("similarity")["model_a"])
    assert (
        study.table("suites").query("run == 'suite' and criterion == 'all'")["correct"].item() == 2
    )
    assert set(study.table("suites")["measure"]) == {"surprisal", "TRT"}
    tests = study.table("comparisons")
    assert "gaze" in set(tests["model_a"]) - set(tests["model_b"])
    assert "r2_gain" in set(study.table("reading_times")["metric"])

    results = study.folder / "data/derived/results/finetune/gaze"
    examples, kept = (
        pd.read_parquet(results / f"target_00_{name}.parquet")
        for name in ("examples", "predictions")
    )
    words = examples.groupby("sentence", sort=False)["text"].agg(" ".join)
    (study.folder / "new.txt").write_text("\n".join(words))
    study.run("layerscope", "predict", "gaze", "new.txt", "-o", "predicted.csv")
    predicted = pd.read_csv(study.folder / "predicted.csv")
    assert list(predicted["TRT"]) == pytest.approx(
        list(kept.query("seed == 0")["predicted"]), abs=1e-3
    )

    study.set({"finetune.gaze.rate": 0.001})
    own = {
        "finetune@gaze",
        "tokenize_tuned@gaze-main",
        "embed_tuned@gaze-main",
        "probe_tuned@gaze-main",
        "surprisal@gazed",
    }
    assert study.stages_run() == own | {"locate", "similarity@main", "report"}


@pytest.mark.slow
def test_interventions_join_without_redoing_a_probe(study, finished_with_two_tasks):
    pairs = [(s.text, " ".join(reversed(s.words))) for s in generate(30, 5)]
    pd.DataFrame(pairs, columns=["good", "bad"]).to_csv(study.folder / "it's.csv", index=False)
    read = {"source": "it's.csv", "pairs": True}
    study.set(
        {
            "concepts": {"tense": {"model": "gpt2", "corpus": "main", "task": "Tense"}},
            "interventions": {"order": {"concept": "tense", "steer": [-2, 2]} | read},
            "surprisal": {"order": {"model": "bert", "lens": True, "show": "The dog sat."} | read},
            "report.figures": ["svg"],
        }
    )
    around = {"locate", "report"}
    assert study.stages_run() == around | {"erase@tense", "intervene@order", "surprisal@order"}
    assert len(study.table("usage")) == len(study.table("lens")) == 3
    assert set(study.table("interventions")["strength"]) == {-2, 0, 2}
    before = study.contents("reports/generated/tables")
    study.commit()

    study.set({"interventions.order.steer": [2]})
    assert study.stages_run() == around | {"intervene@order"}
    study.set({"interventions.order.steer": [-2, 2]})
    study.run("layerscope", "clear")
    unforked = study.using(PATH=finished_with_two_tasks.environment["PATH"])
    unforked.run("dvc", "repro", "-f", "--downstream", "erase@tense")
    assert study.contents("reports/generated/tables") == before

    study.set({"concepts": {}, "interventions": {}})
    assert study.stages_run() == around
    assert not (study.folder / "reports/generated/tables/usage.csv").exists()
