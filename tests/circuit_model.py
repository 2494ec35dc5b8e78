"""A tiny GPT-2 whose circuit for agreement is set by hand, among small random weights.

A noun's number is dimension 0 of its embedding. One head copies that to dimension 1 of all later
tokens, from which the verb is read. A later head takes some of it back, and one neuron mirrors it.
"""

import numpy as np
import pandas as pd
import torch
import transformers

from tests import tiny_models

_WORDS = [word for word in tiny_models._common_words() if word.isalpha()]
NOUNS, FILLERS, VERBS, UNRELATED = _WORDS[:60], _WORDS[60:100], _WORDS[100:102], _WORDS[102:104]
HEAD = (2, 1)
NEGATIVE_HEAD = (3, 2)
NEURON = (3, 5)
_WIDTH = 32
_HEAD_WIDTH = 8


@torch.no_grad()
def save(folder, decoy=False, with_heads=True):
    """With `decoy`, the number is also in a faint dimension that nothing reads.

    Without heads, the verb is read from the last token's own number.
    """
    tokenizer = tiny_models.tokenizer_like("llama")
    shape = {"n_embd": _WIDTH, "n_layer": 3, "n_head": 4, "n_inner": 16, "n_positions": 32}
    ends = {"bos_token_id": 2, "eos_token_id": 2}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), tie_word_embeddings=False, **shape, **ends
    )
    torch.manual_seed(0)
    network = transformers.GPT2LMHeadModel(config)
    blocks = network.transformer.h

    def ids(words):
        return tokenizer.convert_tokens_to_ids([f"▁{word}" for word in words])

    embeddings = network.transformer.wte.weight.normal_()
    embeddings[:, :3] = 0
    numbers = torch.tensor([-1.0, 1.0]).repeat(len(NOUNS) // 2)
    embeddings[ids(NOUNS), 0] = 3 * numbers
    embeddings[ids(NOUNS), 2] = 1e-3 * numbers * decoy
    network.lm_head.weight[ids(VERBS)] = 0
    network.lm_head.weight[ids(VERBS), int(with_heads)] = torch.tensor([-2.0, 2.0])

    for (layer, head), gain in ((HEAD, 1.5), (NEGATIVE_HEAD, -0.3)):
        attention = blocks[layer - 1].attn
        attention.c_attn.weight[0, 2 * _WIDTH + head * _HEAD_WIDTH] = 1
        attention.c_proj.weight[head * _HEAD_WIDTH, 1] = gain
    if not with_heads:
        for block in blocks:
            # At zero, no part of the block would pass for an attention.
            block.attn.c_proj.weight[:, :2] = 0
            block.attn.c_proj.weight.mul_(0.01)
    blocks[NEURON[0] - 1].mlp.c_fc.weight[1, NEURON[1]] = 3
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def pairs(count, seed=0, after=2, differ="number"):
    """Prompts of a filler, a noun and more fillers. Their nouns differ, in number or not."""
    random = np.random.default_rng(seed)
    rows = []
    for number in random.integers(2, size=count):
        first, *rest = random.choice(FILLERS, 1 + after)
        other_number = 1 - number if differ == "number" else number
        nouns = [random.choice(NOUNS[each::2]) for each in (number, other_number)]
        prompts = [" ".join([first, noun, *rest]) for noun in nouns]
        rows.append((*prompts, VERBS[number], VERBS[1 - number], ("singular", "plural")[number]))
    return pd.DataFrame(rows, columns=["clean", "corrupt", "right", "wrong", "number"])
