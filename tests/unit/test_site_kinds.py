"""A site may have another width than the stream, as the neurons have."""

import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.models.sites import Site, SiteShape
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.notebook.intervening import intervening
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.stored import DUMP, DumpManifest
from tests.in_process import run_study
from tests.study import PROBES_ALONE
from tests.unit.test_fast_paths import batch_of
from tests.unit.test_large_models import load
from tests.unit.test_site_studies import corpus

BATCH = batch_of(9, 6, 6, 2)
SENTENCES = [Tokens(ids) for ids in BATCH]
NO_FRAME = Frame([], [], 100)


@pytest.fixture
def model(models):
    return load(models / "gpt2")


@torch.no_grad()
def inner_means_by_hand(folder):
    """Return each sentence's mean input of the MLP's last projection, by layer."""
    network = transformers.AutoModel.from_pretrained(folder)
    means = []
    for block in network.h:
        block.mlp.c_proj.register_forward_pre_hook(lambda _, args: means.append(args[0][0].mean(0)))
    for ids in BATCH:
        network(torch.tensor([ids]))
    return torch.stack(means).unflatten(0, (len(BATCH), -1)).transpose(0, 1).numpy()


def test_a_wider_site_is_extracted_beside_the_stream(model, models):
    expected = inner_means_by_hand(models / "gpt2")
    width = expected.shape[2]
    assert width > model.card.width
    assert model.site_shape(Site("neurons", 2)) == SiteShape(width, units=1)
    assert model.site_shape(Site("heads", 2)) == SiteShape(model.card.width, units=2)
    assert model.site_shape(Site("mlp", 2)) == SiteShape(model.card.width, units=1)

    stacks = Extractor(model)(SENTENCES, NO_FRAME, ["mean"], {"neurons": [1, 2], "residual": [2]})
    np.testing.assert_allclose(stacks["neurons", "mean"], expected, atol=1e-5)
    assert stacks["residual", "mean"].shape == (1, len(BATCH), model.card.width)


def test_a_direction_must_have_the_sites_own_width(model, models):
    plain = inner_means_by_hand(models / "gpt2")[0]
    direction = np.linspace(0, 1, plain.shape[1])
    with intervening(model, None, {("neurons", 1): direction}):
        stacks = Extractor(model)(SENTENCES, NO_FRAME, ["mean"], {"neurons": [1]})
    np.testing.assert_allclose(stacks["neurons", "mean"][0], plain + direction, atol=1e-5)
    with pytest.raises(ValueError, match=f"width 16, and this site has width {len(direction)}"):
        intervening(model, None, {("neurons", 1): np.ones(16)})


def test_a_study_stores_and_probes_sites_of_two_widths(models, here):
    changes = {
        "models": {"gpt2": {"source": str(models / "gpt2")}},
        "corpora": {"a": corpus()},
        "embed.sites": ["residual", "neurons"],
        "embed.dtype": "float32",
    }
    study = run_study(PROBES_ALONE | changes)
    expected = api.embed(models / "gpt2", study.examples()["text"], site="neurons")
    assert expected.shape[2] > study.vectors(site="residual").shape[2]
    np.testing.assert_allclose(study.vectors(site="neurons"), expected, atol=1e-5)
    assert set(study.table("probes")["site"]) == {"residual", "neurons"}


def test_layers_of_different_widths_are_refused(model):
    model.layout.shapes[Site("neurons", 2)] = SiteShape(8)
    with pytest.raises(ValueError, match="Choose layers of one width"):
        Extractor(model)(SENTENCES, NO_FRAME, ["mean"], {"neurons": [1, 2]})


@pytest.mark.parametrize("widths", [{}, {"neurons": 64}])
def test_a_manifest_stores_only_the_widths_that_differ(model, tmp_path, widths):
    manifest = DumpManifest(
        unit="sentence",
        rows=0,
        model=model.card,
        layers=[],
        probe_poolings=["mean"],
        similarity_pooling="mean",
        arrays={},
        precision="float32",
        added_bos=False,
        losses=[],
        libraries={},
        widths=widths,
    )
    DUMP.write(tmp_path, manifest)
    assert ('"widths"' in (tmp_path / DUMP.file).read_text()) == bool(widths)
    assert DUMP.read(tmp_path).width_at("neurons") == widths.get("neurons", 16)
    assert DUMP.read(tmp_path).width_at("residual") == 16
