"""The solvers against scikit-learn and plain torch loops, and probing on planted signals."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from pipeline import api
from pipeline.analyses.probing.compute import runner
from pipeline.analyses.probing.compute.data import Features, Targets
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.compute.network import ProbeStack, initial_weights
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.compute.solvers.adam import fit_adam
from pipeline.analyses.probing.compute.solvers.branch import Branches, fit_branch
from pipeline.analyses.probing.compute.solvers.epochs import batch_orders
from pipeline.analyses.probing.settings import AdamSettings, ProbeSettings
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import score_task
from pipeline.stats.splitting.folds import make_rounds
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.source import Vectors

CPU = torch.device("cpu")


def planted_layers(rows=600, classes=3, width=12, strengths=(0, 0.4, 1.2, 0.3), seed=0):
    """Return features, labels and splits. Each layer holds the label at its own strength."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    means = random.normal(size=(classes, width))
    features = np.stack([s * means[labels] + random.normal(size=(rows, width)) for s in strengths])
    split = np.array(["train"] * 7 + ["dev"] + ["test"] * 2)[np.arange(rows) % 10]
    return (features * np.geomspace(0.1, 30, width) + 4).astype(np.float32), labels, split


def fitted(features, labels, split, classes, keep=(), groups=None, **options):
    """Run the probes that `options` ask for. `classes` is their number, or None to regress."""
    names = list("abcde"[:classes]) if classes else None
    settings = ProbeSettings(**options)
    task = TaskRunner(
        Vectors.from_array(features),
        {"task": labels},
        names,
        settings,
        CPU,
        keep=keep,
        groups=groups,
    )
    return task.run(make_rounds(split, split, labels, 0))


@pytest.mark.parametrize(("classes", "width"), [(2, 12), (5, 12), (3, 900)])
def test_linear_probes_agree_with_scikit_learn(classes, width):
    features, labels, split = planted_layers(classes=classes, width=width, strengths=(0.1, 0.4))
    fit = fitted(features, labels, split, classes, l2=0.05).tested["linear", "task"]
    train = split != "test"
    test = split == "test"
    assert fit.converged.all()
    for layer, x in enumerate(features.astype(float)):
        x = StandardScaler().fit(x[train]).transform(x)
        # With two classes scikit-learn has one weight vector where softmax has two.
        strength = (2 if classes == 2 else 1) / (0.05 * train.sum())
        model = LogisticRegression(C=strength, tol=1e-8, max_iter=2000).fit(x[train], labels[train])
        assert np.mean(fit.predicted[layer, 0] == model.predict(x[test])) >= 0.98
        bits = log_loss(labels[test], model.predict_proba(x[test])) / math.log(2)
        assert fit.bits[layer, 0].mean() == pytest.approx(bits, abs=0.02)


def test_ridge_agrees_with_scikit_learn():
    features, _, split = planted_layers()
    values = 50 + features[2, :, :4].sum(1).astype(float)
    fit = fitted(features, values, split, None, l2=0.1).tested["linear", "task"]
    train = split != "test"
    x = StandardScaler().fit(features[2, train]).transform(features[2])
    expected = Ridge(0.1 * train.sum()).fit(x[train], values[train]).predict(x[split == "test"])
    np.testing.assert_allclose(fit.predicted[2, 0], expected, rtol=1e-4)


def test_the_planted_layer_is_found():
    scores = api.probe(*planted_layers()).set_index("layer")
    assert scores["value"].idxmax() == 2
    assert scores.loc[2, "ci_low"] > scores.loc[0, "ci_high"]


def test_test_labels_and_vectors_shape_no_probe():
    features, labels, split = planted_layers()
    before = fitted(features, labels, split, 3, mlp=True, seeds=1).tested
    labels[split == "test"] = 0
    features[:, -1] = 1e4
    for key, fit in fitted(features, labels, split, 3, mlp=True, seeds=1).tested.items():
        np.testing.assert_array_equal(fit.predicted[..., :-1], before[key].predicted[..., :-1])


def test_only_the_mlp_solves_xor():
    x = np.random.default_rng(0).normal(size=(2000, 4))
    scores = api.probe(
        x, x[:, 0] * x[:, 1] > 0, planted_layers(2000)[2], mlp=True, seeds=2
    ).set_index("probe")["value"]
    assert scores["linear"] < 0.65
    assert scores["mlp"] > 0.9


def test_a_constant_layer_scores_chance():
    _, labels, split = planted_layers()
    scores = api.probe(np.full((600, 8), 0.1, np.float32), labels, split)
    assert scores["value"][0] == np.mean(
        labels[split == "test"] == np.bincount(labels[split == "train"]).argmax()
    )


@pytest.mark.parametrize("head_width", [0, 5])
@pytest.mark.parametrize("shared", [False, True])
def test_the_stack_trains_as_a_loop_of_torch_modules_does(head_width, shared):
    features, labels, split = planted_layers(strengths=(0.5, 1))
    x = Splits(*(torch.from_numpy(features[:, split == name]) / 10 for name in Splits._fields))
    y = Splits(*(torch.from_numpy(labels[split == name]) for name in Splits._fields))
    training = AdamSettings(
        width=7,
        dropout=0,
        head_width=head_width,
        max_epochs=2,
        check_every=2,
        l2=0.01,
        shared_batches=shared,
    )
    start = initial_weights((2, 12, 3), [4, 5], training, True, CPU)
    solution = fit_adam(Features(*x[:2]), Targets(*y[:2], 3), [4, 5], training, mlp=True)
    stack = ProbeStack(solution.weights, training)

    for layer, seed in ((0, 0), (1, 1)):
        modules = {
            name: torch.nn.Linear(w.shape[3], w.shape[2])
            for name, w in start.items()
            if "bias" not in name
        }
        for name, module in modules.items():
            module.weight.data = start[name][layer, seed].detach().clone()
            module.bias.data = start[f"{name}_bias"][layer, seed, :, 0].detach().clone()

        def forward(h, modules=modules):
            h = modules["down"](modules["up"](h).relu()) + h
            return modules["head"](modules["hidden"](h).relu() if head_width else h)

        optimiser = torch.optim.Adam(
            [
                {"params": [m.weight for m in modules.values()], "weight_decay": 0.01},
                {"params": [m.bias for m in modules.values()]},
            ]
        )
        for rows in batch_orders(len(y.train), [4, 5], training):
            rows = rows[0 if shared else seed]
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(
                forward(x.train[layer, rows]), y.train[rows]
            ).backward()
            optimiser.step()
        torch.testing.assert_close(
            stack(x.test[:, None])[layer, seed], forward(x.test[layer]), atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("protocol", ["default", "paper"])
def test_a_probe_does_not_depend_on_its_stack(monkeypatch, protocol):
    features, labels, split = planted_layers()
    options = {"mlp": True, "protocol": protocol, "training": {"width": 8, "max_epochs": 6}}
    together = fitted(features, labels, split, 3, seeds=[0, 1], **options).tested
    monkeypatch.setattr(runner, "CPU_FLOATS", 1)
    for key, alone in fitted(features, labels, split, 3, seeds=[1], **options).tested.items():
        np.testing.assert_allclose(alone.bits[:, -1], together[key].bits[:, -1], atol=2e-2)


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh"])
@pytest.mark.parametrize(("dropout", "orders"), [(0, 2), (0.3, 2), (0.3, 1)])
def test_the_written_out_gradient_is_autograds(classes, activation, dropout, orders):
    torch.manual_seed(0)
    head = {"head": torch.randn(3, 2, classes or 1, 12)}
    head["head_bias"] = torch.randn(3, 2, classes or 1, 1)
    head = {name: weight[:, :1].repeat(1, 2, 1, 1) for name, weight in head.items()}
    training = AdamSettings(width=7, dropout=dropout, activation=activation)
    x = torch.randn(3, orders, 20, 12)
    gold = torch.randint(3, (orders, 20)) if classes else torch.randn(orders, 20)
    targets = Targets(gold, gold, classes)
    branches = Branches((3, 12), targets, [0, 1], training, torch.device("cpu"))
    for weight in branches.weights:
        weight.normal_(std=0.5)
    gradients = branches.gradients(x, ProbeStack(head, training)(x)[:, :orders], gold)

    for index, penalty in enumerate(training.l2):
        learned = [weight[:, :, index].clone().requires_grad_() for weight in branches.weights]
        weights = head | dict(zip(("up", "up_bias", "out_bias", "out"), learned, strict=True))
        stack = ProbeStack(weights, training, [torch.Generator().manual_seed(n) for n in (0, 1)])
        loss = targets.loss(stack(x, learning=True), gold).mean(-1).sum()
        loss += penalty / 2 * (weights["up"].square().sum() + weights["out"].square().sum())
        ours = [gradient[:, :, index] for gradient in gradients]
        torch.testing.assert_close(ours, list(torch.autograd.grad(loss, learned)))


def test_the_mlp_beside_a_fixed_probe_equals_a_torch_loop():
    """Over more rows than one draw of dropout, with a short last batch."""
    x = torch.randn(1, 900, 6, generator=torch.Generator().manual_seed(0))
    y = (x[0, :, 0] * x[0, :, 1] > 0).long()
    plain = {"head": x[:, None, :2] / 10, "head_bias": torch.zeros(1, 1, 2, 1)}
    training = AdamSettings(width=16, rate=0.01, l2=0.01, max_epochs=2, check_every=2)
    features = Features(x[:, :700], x[:, 700:], plain=plain)
    targets = Targets(y[:700], y[700:], 2)
    ours = fit_branch(features, targets, [3], training).weights

    drawn = initial_weights((1, 6, 2), [3], training, True, x.device)
    up, up_bias = (drawn[name][0, 0].detach().requires_grad_() for name in ("up", "up_bias"))
    out, out_bias = (torch.zeros(2, n, requires_grad=True) for n in (16, 1))
    groups = [
        {"params": [up], "weight_decay": 0.01},
        {"params": [out], "weight_decay": 0.01, "lr": 0.03},
        {"params": [up_bias, out_bias]},
    ]
    optimiser = torch.optim.Adam(groups, lr=0.01)
    noise = torch.Generator().manual_seed(3)
    for (rows,) in batch_orders(700, [3], training):
        inner = (x[0, rows] @ up.T + up_bias.T).relu()
        inner = inner * (torch.rand(inner.shape, generator=noise) < 0.9) / 0.9
        logits = x[0, rows] @ plain["head"][0, 0].T + inner @ out.T + out_bias.T
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, y[rows]).backward()
        optimiser.step()
    for name, weight in {"up": up, "up_bias": up_bias, "out": out, "out_bias": out_bias}.items():
        torch.testing.assert_close(ours[name][0, 0], weight, atol=1e-4, rtol=0)


@pytest.mark.parametrize("penalties", [(0.001, 3, 0.03), (3, 0.001, 0.03), (0.03, 0.001, 3)])
def test_penalties_that_train_together_end_as_they_would_alone(penalties):
    """They stop at different epochs, and so leave the stack from either end or from its middle."""
    x = torch.randn(2, 500, 6, generator=torch.Generator().manual_seed(0))
    y = (x[0, :, 0] * x[0, :, 1] > 0).long()
    plain = {"head": torch.zeros(2, 1, 2, 6), "head_bias": torch.zeros(2, 1, 2, 1)}
    features = Features(x[:, :300], x[:, 300:], plain=plain)
    targets = Targets(y[:300], y[300:], 2)

    def trained(*l2):
        return fit_branch(features, targets, [0, 1], AdamSettings(width=16, rate=0.01, l2=l2))

    together = trained(*penalties)
    alone = trained(0.001)
    assert together.l2[0].tolist() == pytest.approx([0.001, 0.001])
    assert together.converged.all()
    for name, weight in alone.weights.items():
        torch.testing.assert_close(together.weights[name][0], weight[0], atol=1e-4, rtol=0)


def test_code_length_equals_a_scikit_learn_transmission():
    features, labels, split = planted_layers(rows=1000, strengths=(0, 1.5))
    result = fitted(features, labels, split, 3, code_length=True)
    compression = 700 * math.log2(3) / result.code_length
    assert 0.9 < compression[0] < 1.02
    assert compression[1] > 5

    code_length = fitted(features, labels, split, 3, code_length=True, l2=1).code_length[1]
    order = torch.randperm(700, generator=torch.Generator().manual_seed(0)).numpy()
    x = StandardScaler().fit_transform(features[1, split == "train"])[order]
    y = labels[split == "train"][order]
    ends = [2, 3, 6, 11, 22, 44, 88, 175, 350, 700]
    bits = 2 * math.log2(3)
    for known, end in pairwise(ends):
        # Rows of next to no weight let scikit-learn know every class from the first block on.
        model = LogisticRegression(C=1 / known, tol=1e-8, max_iter=1000)
        model.fit([*x[:known], *np.zeros((3, 12))], [*y[:known], 0, 1, 2], [1] * known + [1e-6] * 3)
        p = model.predict_proba(x[known:end])[range(end - known), y[known:end]]
        bits -= np.log2((known * p + 1 / 3) / (known + 1)).sum()
    assert code_length == pytest.approx(bits, rel=0.01)


def test_a_probe_that_memorises_word_types_has_low_selectivity():
    random = np.random.default_rng(0)
    types = random.integers(60, size=3000)
    tags = random.integers(4, size=60)
    identity = random.normal(size=(60, 64))[types]
    abstract = np.eye(64)[tags[types]] + 0.05 * random.normal(size=(3000, 64))
    rows = np.arange(3000)
    split = planted_layers(3000)[2]
    table = pd.DataFrame(
        {
            "row": rows,
            "sentence": rows,
            "split": split,
            "label": tags[types].astype(str),
            "form": types.astype(str),
        }
    )
    table = table.assign(text=table["form"], length=1)
    source = Vectors.from_array(np.stack([identity, abstract]).astype(np.float32))
    task = LabelledTask(table, "classification", make_rounds(split, rows, rows, 0))
    outcome = probe_labels(source, task, ProbeSettings(baselines="lexical"), CPU)
    curves = score_task("classification", outcome.predictions, Bootstrap(rows))
    assert curves["linear", "task", "accuracy"].draws[0].min() > 0.98
    memorising, knowing = curves["linear", "task", "selectivity"].draws[0]
    assert memorising < 0.03
    assert knowing > 0.4
    assert curves["linear", "word_identity", "accuracy"].draws[0] == 1
    assert curves["linear", "task", "information"].draws[0] == pytest.approx([2, 2], abs=0.15)


def test_clustering_sees_what_the_mlp_adds():
    features, labels, split = planted_layers(strengths=(0, 1.5))
    rows = np.arange(600)
    settings = ProbeSettings(mlp=True, seeds=1, clustering=True, baselines=[])
    table = pd.DataFrame(
        {"row": rows, "sentence": rows, "split": split, "label": labels, "text": ""}
    )
    task = LabelledTask(table, "classification", make_rounds(split, rows, rows, 0))
    views = probe_labels(Vectors.from_array(features), task, settings, CPU).views
    np.testing.assert_allclose(views.without_mlp, features[1, split == "test"], atol=1e-3)
    assert not np.allclose(views.with_mlp, views.untrained_mlp)


def test_folds_test_each_row_once_and_keep_groups_whole():
    groups = np.random.default_rng(0).integers(23, size=300)
    rounds = make_rounds(groups, groups, groups % 2, folds=5)
    assert sorted(np.concatenate([rows.test for rows in rounds])) == list(range(300))
    for rows in rounds:
        assert sum(len(set(groups[part])) for part in rows) == 23
    with pytest.raises(ValueError, match="too few"):
        make_rounds(groups, groups % 2, groups, folds=5)


def test_bad_probe_input_is_refused():
    features, labels, split = planted_layers()
    for arguments, cause in (
        ((features, labels[1:], split), "599 labels"),
        ((features, labels * 0, split), "one label"),
        ((features, labels, ["train"] * 600), "test split"),
        ((features, labels, ["tarin"] * 600), "tarin"),
        ((features * np.inf, labels, split), "infinity"),
    ):
        with pytest.raises(ValueError, match=cause):
            api.probe(*arguments)
