"""Geometry finds planted dimensions, and says that layers differ only if they do."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, ortho_group
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors

from pipeline.analyses.geometry.compute.measures import MEASURES, effective_rank, mean_cosine
from pipeline.analyses.geometry.compute.replicates import Division
from pipeline.analyses.geometry.compute.two_nn import intrinsic_dimension
from pipeline.analyses.geometry.presentation.findings import geometry_findings
from pipeline.analyses.geometry.scoring.scorer import score_curve
from pipeline.errors import InputError
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.study import PROBES_ALONE

WIDTH = 40


def parts_of(vectors, group_size=1):
    groups = np.arange(len(vectors)) // group_size
    return Division(groups, groups % 10)


def embedded(points, seed=0):
    """Turned at random into more dimensions, which keeps every distance."""
    return points @ ortho_group.rvs(WIDTH, random_state=seed)[: points.shape[1]]


def sphere(dimension, rows, random):
    points = random.normal(size=(rows, dimension + 1))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def swiss_roll(rows, random):
    angle, height = random.uniform(5, 14, rows), random.uniform(0, 20, rows)
    return np.stack([angle * np.cos(angle), angle * np.sin(angle), height], axis=1)


def two_nn(vectors):
    distances, _ = NearestNeighbors(n_neighbors=2, algorithm="kd_tree").fit(vectors).kneighbors()
    ratios = np.sort(distances[:, 1] / distances[:, 0])
    below = np.arange(1, len(ratios) + 1) / len(ratios)
    fitted = slice(int(0.9 * len(ratios)))
    line = LinearRegression(fit_intercept=False)
    return line.fit(np.log(ratios[fitted, None]), -np.log(1 - below[fitted])).coef_[0]


ORACLES = {
    "intrinsic_dimension": two_nn,
    "effective_rank": lambda x: np.exp(entropy(np.linalg.svd(x - x.mean(0), compute_uv=False))),
    "mean_cosine": lambda x: cosine_similarity(x)[np.triu_indices(len(x), 1)].mean(),
}


@pytest.mark.parametrize("metric", ORACLES)
@pytest.mark.parametrize("shape", [(300, 20), (80, 200)])
def test_a_measure_and_its_replicates_equal_the_textbook_form(metric, shape):
    vectors = np.random.default_rng(0).normal(size=shape) * np.linspace(1, 3, shape[1]) + 1
    parts = parts_of(vectors)
    result = MEASURES[metric](vectors, parts)
    assert result.value == pytest.approx(ORACLES[metric](vectors), rel=1e-5)
    replicates = [ORACLES[metric](vectors[parts.parts != part]) for part in range(10)]
    assert result.replicates == pytest.approx(replicates, rel=1e-5)


@pytest.mark.parametrize("dimension", [2, 5, 8])
def test_a_sphere_has_its_dimension_and_one_more_direction(dimension):
    vectors = embedded(sphere(dimension, 2000, np.random.default_rng(0)))
    parts = parts_of(vectors)
    assert intrinsic_dimension(vectors, parts).value == pytest.approx(dimension, rel=0.1)
    assert effective_rank(vectors, parts).value == pytest.approx(dimension + 1, rel=0.01)
    assert mean_cosine(vectors, parts).value == pytest.approx(0, abs=0.005)


def test_a_rolled_sheet_has_two_dimensions_even_with_rounded_copies():
    random = np.random.default_rng(0)
    vectors = embedded(swiss_roll(1500, random))
    copies = np.concatenate([vectors, vectors[:1000].astype(np.float16)])
    alone, repeated = (intrinsic_dimension(cloud, parts_of(cloud)) for cloud in (vectors, copies))
    assert alone.value == pytest.approx(2, rel=0.1)
    assert repeated.value == pytest.approx(alone.value, rel=0.01)
    assert repeated.rows == pytest.approx(1500, abs=5)
    assert effective_rank(vectors, parts_of(vectors)).value > 2.9


def twins(dimension, pairs, random):
    """Each point of a sphere twice, a small step apart."""
    points = np.repeat(embedded(sphere(dimension, pairs, random)), 2, axis=0)
    return points + 0.002 * random.normal(size=points.shape)


@pytest.mark.parametrize("dimension", [3, 7])
def test_twins_in_one_group_leave_the_dimension_as_it_is(dimension):
    vectors = twins(dimension, 800, np.random.default_rng(0))
    assert two_nn(vectors) < 1
    result = intrinsic_dimension(vectors, parts_of(vectors, group_size=2))
    assert result.value == pytest.approx(two_nn(vectors[::2]), rel=0.03)
    assert result.value == pytest.approx(dimension, rel=0.15)


@pytest.mark.parametrize("group_size", [2, 20, 200])
def test_groups_that_mean_nothing_change_nothing(group_size):
    vectors = embedded(sphere(5, 2000, np.random.default_rng(0)))
    result = intrinsic_dimension(vectors, parts_of(vectors, group_size))
    assert result.value == pytest.approx(two_nn(vectors), rel=0.02)


@pytest.mark.parametrize("single_rows", [0, 1000])
def test_twins_that_no_group_holds_give_no_dimension(single_rows):
    random = np.random.default_rng(0)
    vectors = np.concatenate([twins(7, 300, random), embedded(sphere(7, single_rows, random))])
    (finding,) = geometry_findings(scored("intrinsic_dimension", [vectors]))
    assert "has no value, as many vectors have a near twin" in finding.text


def test_a_common_offset_gives_the_cosine_that_it_should():
    offset, noise = 3, np.random.default_rng(0).normal(size=(1000, 400))
    cosine = mean_cosine(offset + noise, parts_of(noise)).value
    assert cosine == pytest.approx(offset**2 / (offset**2 + 1), abs=0.002)


def scored(metric, layers):
    rows = [MEASURES[metric](cloud, parts_of(cloud))._asdict() for cloud in layers]
    keys = {"model": "m", "corpus": "c", "unit": "sentence", "site": "residual", "pooling": "mean"}
    return score_curve(pd.DataFrame(rows).assign(layer=range(len(rows)), metric=metric, **keys))


@pytest.mark.parametrize("metric", ORACLES)
def test_intervals_cover_the_mean_of_samples_and_equal_layers_seldom_differ(metric):
    random = np.random.default_rng(0)
    clouds = 0.5 + random.normal(size=(60, 4, 200, 6)) * np.linspace(1, 4, 6)
    curves = [scored(metric, layers) for layers in clouds]
    table = pd.concat(curves)
    truth = table["value"].mean()
    assert ((table["ci_low"] <= truth) & (truth <= table["ci_high"])).mean() > 0.9
    findings = [next(geometry_findings(curve)).text for curve in curves]
    assert sum("is highest" in text for text in findings) <= 5


def test_a_layer_of_one_vector_has_no_dimension():
    layers = [np.ones((100, 4)), np.random.default_rng(0).normal(size=(100, 4))]
    for metric in ("intrinsic_dimension", "effective_rank"):
        (finding,) = geometry_findings(scored(metric, layers))
        assert "at layer 1. It has no value at layer 0" in finding.text
        (finding,) = geometry_findings(scored(metric, layers[:1]))
        assert "has no value, as" in finding.text


def given_vectors(layers, **columns):
    texts = [f"Text number {n} is here" for n in range(layers.shape[1])]
    np.save("vectors.npy", layers.astype(np.float32))
    labels = np.random.default_rng(0).choice(["a", "b"], len(texts))
    corpus = {"source": table_file("data.csv", text=texts, label=labels, **columns)}
    if columns:
        corpus["document_column"] = "document"
    return PROBES_ALONE | {
        "models": {"planted": {"source": "vectors.npy", "rows": "data.csv"}},
        "corpora": {"main": corpus},
        "geometry": {"main": {}},
        "probe.folds": 0,
    }


def test_a_study_finds_the_planted_peak_and_draws_it(here):
    random = np.random.default_rng(0)
    layers = np.stack([embedded(sphere(dimension, 900, random)) for dimension in (2, 7, 7, 4)])
    paper = {"shape": {"figure": "geometry"}}
    study = run_study(given_vectors(layers) | {"report.paper": paper})
    curve = study.table("geometry").query("metric == 'intrinsic_dimension'")
    assert list(curve["value"]) == pytest.approx([2, 7, 7, 4], rel=0.15)
    assert set(curve["site"]) == {"residual"}
    peak = curve["value"].to_numpy().argmax()
    text = page()
    assert (
        f"The intrinsic dimension is highest at layer {peak}, with {curve['value'].max():.3f}"
        in text
    )
    assert "and lowest at layer 0" in text
    assert f"Layers not shown to be below the highest: {3 - peak}." in text
    assert "Layers not shown to be above the lowest" not in text
    assert "The mean cosine lies between" in text
    assert "no value" not in text
    assert "Facco et al. 2017" in text
    assert "Intrinsic dimension" in (here / "reports/generated/paper/shape.svg").read_text()


@pytest.mark.parametrize("documents", [5, 30])
def test_whole_documents_are_left_out_where_there_are_enough(here, documents):
    random = np.random.default_rng(0)
    document = np.arange(600) % documents
    vectors = 1 + 2 * random.normal(size=(documents, 8))[document] + random.normal(size=(600, 8))
    study = run_study(given_vectors(vectors[None], document=[f"d{n}" for n in document]))
    (cosine,) = study.table("geometry").query("metric == 'mean_cosine'").itertuples()
    by_rows = scored("mean_cosine", [random.permutation(vectors)]).iloc[0]
    is_wider = cosine.ci_high - cosine.ci_low > 2 * (by_rows["ci_high"] - by_rows["ci_low"])
    assert is_wider == (documents == 30)
    assert ("geometry" in set(study.table("warnings")["kind"])) == (documents == 5)


def test_a_study_takes_its_twins_from_the_corpus_s_groups(here):
    vectors = twins(5, 400, np.random.default_rng(0))
    study = run_study(given_vectors(vectors[None], document=[f"d{n // 2}" for n in range(800)]))
    (dimension,) = study.table("geometry").query("metric == 'intrinsic_dimension'")["value"]
    assert dimension == pytest.approx(5, rel=0.15)


def test_too_few_rows_give_a_warning_and_no_section(here):
    run_study(given_vectors(np.random.default_rng(0).normal(size=(2, 45, 8))))
    assert "it takes 50 of them, and 45 were embedded" in page()
    assert "Facco" not in page()


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"mian": {}}, "geometry.mian: no corpus 'mian'. Did you mean 'main'"),
        ({"main": {"models": "brt"}}, "geometry.main.models: no model 'brt'"),
        ({"main": {"max_rows": 50_000}}, "the limit is 10,000"),
    ],
)
def test_a_slip_is_named(here, entries, cause):
    write_params({"geometry": entries})
    with pytest.raises(InputError, match=cause):
        run_stage("locate")
