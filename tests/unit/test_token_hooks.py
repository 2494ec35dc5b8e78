"""A `TokenHook` that alters one position of one example equals a plain hook on that text alone."""

import pytest
import torch

from pipeline.models.hooks import PADDING, SequenceSource, TokenHook
from pipeline.models.packing import PrefixCache
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.models.variants import Variant, VariantRunner
from pipeline.vectors.extraction import Extractor
from tests.unit.test_fast_paths import batch_of, built
from tests.unit.test_hooks import BLOCKS
from tests.unit.test_large_models import load, record_passes

LAYER_1 = Site("residual", 1)
LAST_LAYER = Site("residual", 2)
TEMPLATE = [5, 6, 7, 8, 9]


def flip(example, position):
    """Make a hook that multiplies one token's states by -3."""

    def function(states, tokens):
        is_target = (tokens.example == example) & (tokens.position == position)
        return torch.where(is_target[..., None], -3 * states, states)

    return TokenHook(function)


@torch.no_grad()
def run_alone(model, ids, position=None):
    """Run the bare network on one sequence, with a plain hook that flips one position or none."""

    def hook(module, inputs, output):
        if position is not None:
            output[:, position] *= -3

    blocks = model.network.base_model.get_submodule(BLOCKS[model.card.architecture])
    with blocks[0].register_forward_hook(hook):
        return model.network(input_ids=torch.tensor([ids]))[0][0]


def run_each_alone(model, batch, example, position):
    """Run each sequence by itself, and flip a position in one of them."""
    return [
        run_alone(model, ids, position if index == example else None)
        for index, ids in enumerate(batch)
    ]


def sources_of(batch):
    return [SequenceSource(index, range(len(ids))) for index, ids in enumerate(batch)]


def assert_close(actual, expected):
    torch.testing.assert_close(torch.as_tensor(actual), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("fast_paths", [True, False])
@torch.no_grad()
def test_packed_and_plain_passes(models, family, fast_paths):
    model = load(models / family, {"fast_paths": fast_paths})
    batch = batch_of(4, 6, 6, 6, 9)
    with model.altered({LAYER_1: flip(example=2, position=3)}):
        (states,) = model.states(batch, [LAST_LAYER], sources=sources_of(batch))
        passes = record_passes(model)
        model.states(batch, [LAST_LAYER], sources=sources_of(batch))
    assert len(passes) == (1 if fast_paths else 3)
    assert_close(states, torch.cat(run_each_alone(model, batch, 2, 3)))


@torch.no_grad()
def test_a_padded_pass(models):
    model = load(models / "bert")
    batch = batch_of(4, 9, 6)
    with model.altered({LAYER_1: flip(example=2, position=3)}):
        output = model.padded_output(batch, sources_of(batch))
    for states, expected in zip(output, run_each_alone(model, batch, 2, 3), strict=True):
        assert_close(states[: len(expected)], expected)


@torch.no_grad()
def test_tokens_take_the_shape_of_states_that_a_model_flattens():
    """OPT's MLP works on (tokens, width)."""
    model = built("opt", ffn_dim=32, word_embed_proj_dim=16)
    batch = batch_of(2, 3)
    seen = []

    def record(states, tokens):
        assert tokens.ids.shape == states.shape[:-1]
        seen.append(tokens)
        return states

    with model.altered({Site("mlp", 1): TokenHook(record)}):
        model.padded_output(batch, sources_of(batch))
    (tokens,) = seen
    assert tokens.example.flatten().tolist() == [0, 0, PADDING, 1, 1, 1]
    assert tokens.position.flatten().tolist() == [0, 1, PADDING, 0, 1, 2]
    assert tokens.ids.flatten().tolist() == [*batch[0], 0, *batch[1]]


@torch.no_grad()
def test_logits_under_a_variant(models):
    model = load(models / "gpt2", head=True)
    batch = batch_of(6, 6, 6)
    variant = Variant({LAYER_1: flip(example=1, position=2)})
    (logits,) = VariantRunner(model).logits(
        [variant], torch.tensor(batch), sources=sources_of(batch)
    )
    assert_close(logits, torch.cat(run_each_alone(model, batch, 1, 2)))


@torch.no_grad()
def test_a_prefix_is_altered_in_one_example_only(models):
    model = load(models / "llama")
    batch = batch_of(4, 6, 6)
    prompts = [TEMPLATE + ids for ids in batch]
    prefix = PrefixCache(TEMPLATE)
    # This fills the cache with unaltered keys and values, which the hook must not be given.
    model.states(batch, [LAST_LAYER], prefix)
    with model.altered({LAYER_1: flip(example=1, position=2)}):
        (states,) = model.states(batch, [LAST_LAYER], prefix, sources_of(prompts))
    expected = [alone[len(TEMPLATE) :] for alone in run_each_alone(model, prompts, 1, 2)]
    assert_close(states, torch.cat(expected))


def test_extraction_numbers_equal_texts_in_a_template_across_batches(models):
    model = load(models / "llama", {"batch_tokens": 24})
    batch = batch_of(4, 6, 5) * 2
    sentences = [Tokens(ids, around=[TEMPLATE, [], []]) for ids in batch]
    with model.altered({LAYER_1: flip(example=4, position=2)}):
        stacks = Extractor(model)(sentences, Frame([], [], 100), ["last"], {"residual": [2]})
    expected = run_each_alone(model, [TEMPLATE + ids for ids in batch], 4, 2)
    assert_close(stacks["residual", "last"][0], torch.stack([states[-1] for states in expected]))


@pytest.mark.parametrize(("position", "in_windows"), [(6, (6, None)), (7, (None, 1)), (13, (7, 7))])
def test_positions_run_on_through_the_windows_of_a_long_text(models, position, in_windows):
    """Position 13 is the closing token, which both windows have."""
    model = load(models / "bert")
    short, long = batch_of(3, 12)
    frame = Frame([2], [3], room=6)
    with model.altered({LAYER_1: flip(example=1, position=position)}):
        stacks = Extractor(model)([Tokens(short), Tokens(long)], frame, ["mean"], {"residual": [2]})
    first = run_alone(model, [2, *long[:6], 3], in_windows[0])[1:-1]
    second = run_alone(model, [2, *long[6:], 3], in_windows[1])[1:-1]
    expected = [run_alone(model, [2, *short, 3])[1:-1].mean(0), torch.cat([first, second]).mean(0)]
    assert_close(stacks["residual", "mean"][0], torch.stack(expected))


def test_examples_are_never_guessed(models):
    model = load(models / "gpt2")
    with model.altered({LAYER_1: flip(0, 0)}), pytest.raises(ValueError, match="`sources`"):
        model.states(batch_of(4, 3))
