"""A direction as a value: its length, its origin, its file, and where it acts."""

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import InputError
from tests import tiny_models
from tests.architectures import save

TEXTS = [
    f"The {noun} {verb}." for noun in ("cat", "dogs") for verb in "sat ran ate is was saw".split()
]
LABELS = ["singular"] * 6 + ["plural"] * 6


@pytest.fixture(scope="module")
def vectors(models):
    return api.embed(models / "llama", TEXTS)


def test_it_is_the_second_mean_less_the_first(vectors):
    direction = api.fit_direction(vectors[1], LABELS)
    difference = vectors[1, :6].mean(0) - vectors[1, 6:].mean(0)
    np.testing.assert_allclose(direction.vector, difference, atol=1e-6)
    assert (direction.layer, direction.origin) == (1, vectors.origin)
    opposite = api.fit_direction(vectors[[1]], LABELS, toward="plural")
    np.testing.assert_allclose(opposite.vector, -direction.vector)
    # Numbers are sorted as numbers.
    np.testing.assert_allclose(
        api.fit_direction(vectors[1], [10] * 6 + [9] * 6).vector, direction.vector
    )


@pytest.mark.parametrize("kind", ["linear", "mass_mean"])
def test_a_probe_gives_its_direction_the_natural_length(kind):
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    features = random.normal(size=(400, 6)) * [5, 1, 1, 1, 1, 1] + labels[:, None] * [
        2,
        2,
        0,
        0,
        0,
        0,
    ]
    probe = api.fit_probe(features, labels, kind=kind)
    direction = api.fit_direction(features, labels, probe=probe)
    weights = np.diff(probe.weights[0], axis=0)[0]
    np.testing.assert_allclose(
        direction.vector / direction.length, weights / np.linalg.norm(weights)
    )
    scores = probe.scores(features)[0]
    moved = probe.scores(features[labels == 0] + direction.vector)[0]
    assert moved.mean() == pytest.approx(scores[labels == 1].mean(), abs=1e-4)


def test_it_is_saved_with_its_origin_and_refuses_another_model(models, vectors, tmp_path):
    direction = api.fit_direction(vectors[1], LABELS)
    direction.save(tmp_path / "number.safetensors")
    loaded = api.load_direction(tmp_path / "number.safetensors")
    assert (loaded.header, loaded.vector.tolist()) == (direction.header, direction.vector.tolist())

    steered = api.embed(models / "llama", TEXTS, interventions=loaded.add(3))
    np.testing.assert_allclose(steered[1], vectors[1] + 3 * direction.vector, atol=1e-5)
    np.testing.assert_allclose(steered[0], vectors[0])
    mapped = api.embed(models / "llama", TEXTS, interventions=[{1: loaded.add(1)}, loaded.add(2)])
    np.testing.assert_allclose(mapped, steered, atol=1e-5)

    other = tiny_models.save_model("llama", tmp_path / "other", seed=1)
    for interventions in (loaded.add(1), loaded.ablate(), {1: loaded.add(1)}):
        with pytest.raises(InputError, match="fitted on another model"):
            api.generate(other, TEXTS, 1, interventions=interventions)

    (tmp_path / "notes.txt").write_text("Mine")
    with pytest.raises(InputError, match="is no direction"):
        direction.save(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "Mine"


@pytest.mark.parametrize("name", ["gpt2", "bert", "mamba"])
def test_under_ablation_the_stream_never_holds_it(name, tmp_path):
    folder = save(name, tmp_path)
    plain = api.embed_tokens(folder, TEXTS).vectors
    direction = api.fit_direction(plain[1, :12], LABELS)
    ablated = api.embed_tokens(folder, TEXTS, interventions=direction.ablate()).vectors
    # The last layer of the two causal models has passed a final norm.
    assert np.abs(ablated[:-1] @ direction.vector).max() < 1e-4
    assert np.abs(plain[:-1] @ direction.vector).max(1).min() > 1e-2


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda v: api.fit_direction(v, LABELS), "of one layer"),
        (lambda v: api.fit_direction(v[1], range(12)), "is needed with over two classes"),
        (lambda v: api.fit_direction(v[1], LABELS, toward="dual"), "'dual' is no class"),
        (lambda v: api.fit_direction(v[1], [1] * 12), "Every label is the same"),
        (lambda v: api.fit_direction(v[1], [None, *LABELS[1:]]), "Label 0 is missing"),
        (lambda v: api.fit_direction(np.ones((12, 3)), LABELS), "same mean"),
        (lambda v: api.fit_direction(v[1], LABELS).add(float("nan")), "finite number"),
    ],
)
def test_bad_arguments_are_refused(vectors, use, message):
    with pytest.raises(InputError, match=message):
        use(vectors)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda direction: direction.add(1), "knows no layer"),
        (lambda direction: {1: direction}, "Say what to do"),
        (lambda direction: direction.add(1, 1, tokens="generated"), "generates nothing"),
        (lambda direction: direction.add(1, 7), "no site 'residual' at layer 7"),
    ],
)
def test_a_direction_in_the_wrong_place_is_refused(models, vectors, use, message):
    direction = api.fit_direction(np.asarray(vectors[1]), LABELS)
    with pytest.raises(InputError, match=message):
        api.embed(models / "llama", TEXTS, interventions=use(direction))
