"""A tiny model of a language in which one feature decides the verb, and another nothing."""

import numpy as np
import pandas as pd
import torch
import transformers

from tests import tiny_models

# Each is one token. Half of the nouns are plural and half of the adjectives warm.
_WORDS = [word for word in tiny_models._common_words() if word.isalpha()][:70]
NOUNS, ADJECTIVES, FILLERS, VERBS = _WORDS[:8], _WORDS[8:16], _WORDS[16:68], _WORDS[68:]


def sentences(count, seed):
    random = np.random.default_rng(seed)
    rows = []
    for noun, adjective in random.integers(8, size=(count, 2)):
        start = [ADJECTIVES[adjective], NOUNS[noun], *random.choice(FILLERS, random.integers(2, 5))]
        texts = [" ".join([*start, VERBS[number % 2]]) for number in (noun, noun + 1)]
        labels = ("singular", "plural")[noun % 2], ("cool", "warm")[adjective % 2]
        rows.append((*texts, *labels, random.choice(["heads", "tails"])))
    return pd.DataFrame(rows, columns=["good", "bad", "number", "colour", "coin"])


def save(folder, seed=0):
    tokenizer = tiny_models.tokenizer_like("llama")
    shape = {"n_embd": 48, "n_layer": 2, "n_head": 2, "n_positions": 32}
    shape |= {"initializer_range": 0.1, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=2, eos_token_id=2, **shape
    )
    torch.manual_seed(seed)
    network = transformers.GPT2LMHeadModel(config)
    rows = tokenizer(list(sentences(250 * 64, seed + 100)["good"]))["input_ids"]
    ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], True, -100)
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    for batch in ids.split(64):
        optimiser.zero_grad()
        network(batch.clamp(min=0), labels=batch).loss.backward()
        optimiser.step()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
