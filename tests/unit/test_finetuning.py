import shutil

import numpy as np
import pytest
import torch

from pipeline.analyses.finetuning.compute.checkpoint import read_tuned, write_tuned
from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.compute.network import Heads, TunedModel
from pipeline.analyses.finetuning.compute.tables import target_tables
from pipeline.analyses.finetuning.compute.training import Trainer, _Check, scaled_targets
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.stored import WordSplitting
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.stored import write_card
from pipeline.models.tokenizing import Frame
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import score_task
from pipeline.stats.splitting.folds import make_rounds
from tests.architectures import save


def training(models, tmp_path, family="bert", **options):
    """Three targets at once: a sentence's class, a sentence's number and a word's number."""
    sentences = [s for s in generate(900, 0) if len(s.text) < 50]
    for s in sentences:
        articles = [word == "the" for word in s.words]
        s.labels = {
            "has_the": str(any(articles)),
            "share": repr(100.5 + 40 * float(np.mean(articles))),
        }
        s.columns = {"gaze": [str(200.5 + 50 * article) for article in articles]}
    settings = FinetuneSettings(
        base="b",
        source="s",
        **{"rate": 5e-3, "head_rate": 1e-2, "epochs": 20, "patience": 9} | options,
    )
    checkpoint = Checkpoint.find(str(models / family))
    body = LanguageModel.load(checkpoint, RuntimeSettings(device="cpu"))
    data = training_data(
        sentences,
        copy_backend_tokenizer(checkpoint.tokenizer),
        Frame.from_card(body.card, True),
        settings,
    )
    (rows,) = make_rounds(data.splits, data.groups, data.groups, 0)
    targets = scaled_targets(data, rows.train)
    torch.manual_seed(0)
    model = TunedModel(body, Heads(16, targets, settings.mlp, 0.1), targets, "mean")
    return Trainer(model, data, rows, settings, 0, tmp_path / "state")


@pytest.mark.parametrize(("family", "mlp"), [("albert", False), ("gpt2", True)])
def test_every_head_learns_what_length_cannot_tell(models, tmp_path, family, mlp):
    run = training(models, tmp_path, family, mlp=mlp)
    run.run("test")
    predictions = run.model.predict([run.data.encoded[row] for row in run.rows.test])
    for at, (kind, metric) in enumerate(
        [("classification", "accuracy"), ("regression", "r2"), ("regression", "r2")]
    ):
        answers = {0: [np.concatenate(predictions[at])]}
        tables = target_tables(run.data, at, [run.rows], answers, None)
        curves = score_task(kind, tables, Bootstrap(tables.examples["sentence"].to_numpy()))
        assert curves["tuned", "task", metric].draws[0, 0] > max(
            0.7, curves["tuned", "length", metric].draws[0, 0]
        )


@pytest.mark.parametrize("family", ["roberta", "gpt2", "t5"])
def test_padding_changes_no_prediction(models, tmp_path, family):
    run = training(models, tmp_path, family)
    together = run.model.predict(run.data.encoded[:8])
    for row in range(8):
        for target, alone in enumerate(run.model.predict([run.data.encoded[row]])):
            np.testing.assert_allclose(together[target][row], alone[0], rtol=1e-4)


def test_an_interrupted_run_resumes_to_the_same_weights(models, tmp_path, monkeypatch):
    whole = training(models, tmp_path, epochs=2)
    checks = whole.run("whole")
    shutil.rmtree(whole.states)
    loss, steps = Trainer._loss, []

    def interrupted(*args):
        steps.append(None)
        if len(steps) == int(checks[1, 0]) + 2:
            raise KeyboardInterrupt
        return loss(*args)

    monkeypatch.setattr(Trainer, "_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        training(models, tmp_path, epochs=2).run("broken")
    resumed = training(models, tmp_path, epochs=2)
    np.testing.assert_array_equal(resumed.run("resumed"), checks)
    assert len(steps) == checks[-1, 0] + 2
    np.testing.assert_equal(resumed.weights(), whole.weights())


def test_training_stops_early_and_returns_to_its_best(models, tmp_path, monkeypatch):
    scores, seen = iter([0.1, 0.5, 0.4, 0.3, 0.9]), []
    monkeypatch.setattr(
        Trainer, "_dev_score", lambda self: seen.append(self.weights()) or next(scores)
    )
    run = training(models, tmp_path, patience=2)
    assert len(run.run("test")) == 4
    np.testing.assert_equal(run.weights(), seen[1])


def test_word_targets_can_be_summed_and_scaling_sees_only_train(models, tmp_path):
    run = training(models, tmp_path, sum_words=True, targets="gaze")
    (target,) = run.model.targets
    sums = [sum(map(float, run.data.sentences[row].columns["gaze"])) for row in run.rows.train]
    assert (target.name, target.unit) == ("gaze_sum", "sentence")
    assert (target.mean, target.scale) == pytest.approx((np.mean(sums), np.std(sums)))


def test_the_loss_scale_of_float16_is_resumed(models, tmp_path):
    trainer = training(models, tmp_path)
    optimiser = torch.optim.AdamW(trainer.model.parameters())
    trainer.states.mkdir()
    scaler, fresh = torch.amp.GradScaler("cpu", init_scale=512.0), torch.amp.GradScaler("cpu")
    trainer._save(optimiser, scaler, [_Check(1, 0.5)], trainer.weights())
    trainer._resume(optimiser, fresh)
    assert fresh.get_scale() == 512


@pytest.mark.parametrize("name", ["bart", "opt-350m"])
def test_a_tuned_model_predicts_the_same_after_loading(name, tmp_path):
    save(name, tmp_path / name)
    trainer, folder = training(tmp_path, tmp_path, name, epochs=1), tmp_path / "tuned"
    trainer.run(name)
    tokenizer = Checkpoint(str(tmp_path / name)).tokenizer
    write_card(folder, trainer.model.model.card, copy_backend_tokenizer(tokenizer), None)
    write_tuned(folder, trainer.model, tokenizer, WordSplitting())
    loaded, some = read_tuned(folder, RuntimeSettings(device="cpu")), trainer.data.encoded[:5]
    np.testing.assert_allclose(loaded.predict(some)[1], trainer.model.predict(some)[1], rtol=1e-5)
