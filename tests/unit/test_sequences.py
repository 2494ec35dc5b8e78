"""Unpooled vectors equal those of transformers, and their mean equals the `mean` pooling."""

import numpy as np
import pytest
import torch

from pipeline.models.tokenizing import Frame, Tokens
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.source import Vectors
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
        layers = LAYERS[view.site]
        vectors = Vectors.from_array(tokens.stacks[view.site], layers).as_sequences(tokens.offsets)
        rows = np.arange(pooled.shape[1])
        means = np.stack([vectors.read(layer, rows) for layer in layers])
        np.testing.assert_allclose(means, pooled, atol=1e-5)


def test_positions_count_through_windows_and_skip_a_pairs_joint(extractor):
    frame = Frame([2], [3], room=3, joint=[3])
    tokens = extractor.token_vectors([Tokens(BATCH[2], second=3)], frame, LAYERS)
    assert tokens.positions.tolist() == [1, 2, 4, 5, 6, 7]


def test_sequences_are_read_in_any_order_and_selection():
    stack = np.arange(6, dtype=np.float32).reshape(1, 6, 1)
    assert Vectors.from_array(stack).read_sequences is None
    vectors = Vectors.from_array(stack).as_sequences(np.array([0, 2, 2, 6]))
    selected = vectors.select_rows([np.array([2, 1, 0])])
    sequences = selected.read_sequences(0, np.array([0, 1, 2, 2]))
    assert sequences.values.ravel().tolist() == [2, 3, 4, 5, 0, 1, 0, 1]
    assert sequences.offsets.tolist() == [0, 4, 4, 6, 8]
    assert selected.read(0, np.arange(3)).ravel().tolist() == [3.5, 0, 0.5]
    assert selected.read(0, np.array([1])).tolist() == [[0]]

    pairs = vectors.select_rows([np.array([0]), np.array([2])])
    assert pairs.read_sequences is None
    assert pairs.read(0, np.array([0])).tolist() == [[0.5, 3.5]]
