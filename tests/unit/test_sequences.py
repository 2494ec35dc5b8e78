"""Unpooled vectors equal those of transformers, and their mean equals the `mean` pooling."""

import numpy as np
import pytest
import torch

from pipeline.models.tokenizing import Frame, Tokens
from pipeline.vectors.extraction import Extractor
from tests.unit.test_fast_paths import batch_of
from tests.unit.test_large_models import load

BATCH = batch_of(4, 12, 7)
LAYERS = {"residual": [0, 1, 2], "mlp": [2]}
FRAME = Frame([2], [3], room=100)
CASES = {
    "sentences, one dropped": ([*map(Tokens, BATCH), Tokens([])], FRAME),
    "windows": ([Tokens(ids) for ids in BATCH], Frame([2], [3], room=5)),
    "words": ([Tokens(ids, [(0, 2), (2, 2), (1, 4)]) for ids in BATCH], Frame([2], [3], room=3)),
    "pairs": ([Tokens(ids, second=3) for ids in BATCH], Frame([2], [3], 100, joint=[3])),
    "a template": ([Tokens(ids, around=[[5, 6, 7, 8], [], [9]]) for ids in BATCH], FRAME),
}


@pytest.fixture(scope="module", params=["bert", "gpt2"])
def extractor(models, request):
    return Extractor(load(models / request.param))


@torch.no_grad()
def test_tokens_equal_transformers_one_text_at_a_time(extractor):
    tokens = extractor.token_vectors([Tokens(ids) for ids in BATCH], FRAME, LAYERS)
    assert tokens.offsets.tolist() == [0, 4, 16, 23]
    for index, ids in enumerate(BATCH):
        output = extractor.model.network(torch.tensor([[2, *ids, 3]]), output_hidden_states=True)
        expected = torch.cat(output.hidden_states)[:, 1:-1]
        rows = slice(tokens.offsets[index], tokens.offsets[index + 1])
        np.testing.assert_allclose(tokens.stacks["residual"][:, rows], expected, atol=1e-4)
        assert tokens.positions[rows].tolist() == list(range(1, len(ids) + 1))


@pytest.mark.parametrize("case", CASES)
def test_the_mean_of_a_sequence_is_the_mean_pooling(extractor, case):
    sentences, frame = CASES[case]
    tokens = extractor.token_vectors(sentences, frame, LAYERS)
    for view, pooled in extractor(sentences, frame, ["mean"], LAYERS).items():
        sequences = np.split(tokens.stacks[view.site], tokens.offsets[1:-1], 1)
        means = np.stack([part.sum(1) / max(part.shape[1], 1) for part in sequences], 1)
        np.testing.assert_allclose(means, pooled, atol=1e-5)


def test_positions_count_through_windows_and_skip_a_pairs_joint(extractor):
    frame = Frame([2], [3], room=3, joint=[3])
    tokens = extractor.token_vectors([Tokens(BATCH[2], second=3)], frame, LAYERS)
    assert tokens.positions.tolist() == [1, 2, 4, 5, 6, 7]
