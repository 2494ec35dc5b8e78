"""GPT-2's whole grid of heads against nnsight, and peak memory against the number of prompts."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice, permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from nnsight import TransformersModel
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same
from benchmarks.studies import run
from pipeline import api

MODEL = "openai-community/gpt2"
_PAIRS = 8
_FEW_PAIRS = 64
_MANY_PAIRS = 1024
_NAMES = "John Mary Tom James Dan Sid Martin Amy Paul Anna Mark Laura Peter Kate".split()
_PLACES = ("shops", "park", "school", "station", "beach", "office")
_FRAMES = {
    "indirect objects": "When {0} and {1} went to the {2}, {3} gave the bag to",
    "differing from word 2": "So {3}, when {0} and {1} went to the {2}, gave the bag to",
}


def rows() -> Iterator[Row]:
    """Compares the time of the grid, and then the memory for few and for many prompts."""
    peer = TransformersModel(MODEL, task="text-generation", device="cpu", dispatch=True)
    for work, frame in _FRAMES.items():
        pairs = name_pairs(frame, _PAIRS)
        ours, *theirs = race(
            partial(_our_grid, pairs),
            partial(_their_grid, peer, pairs, heads_a_pass=1),
            partial(_their_grid, peer, pairs, heads_a_pass=peer.config.n_head),
            once_past=np.inf,
        )
        for against, side in zip(("a head", "a layer's heads"), theirs, strict=True):
            require_same(work, np.abs(ours.answer - side.answer).max(), 1e-3)
            title = f"GPT-2's 144 heads on {_PAIRS} pairs: {work}"
            yield Row(title, f"nnsight, {against} in each pass", ours.seconds, side.seconds, 2)

    few, many = (
        1000 * run(Path.cwd(), "python", "-m", "benchmarks.patching", str(count)).gigabytes
        for count in (_FEW_PAIRS, _MANY_PAIRS)
    )
    work = f"Peak MB for the heads of layer 11, on {_MANY_PAIRS:,} pairs"
    yield Row(work, f"{_FEW_PAIRS} pairs", many, few, 0.9)


def name_pairs(frame: str, count: int) -> pd.DataFrame:
    """Makes prompts in which one of two people acts, so that the other is the answer."""
    rows = []
    for place, (first, second) in islice(product(_PLACES, permutations(_NAMES, 2)), count):
        prompts = [frame.format(first, second, place, actor) for actor in (first, second)]
        rows.append((*prompts, f" {second}", f" {first}"))
    return pd.DataFrame(rows, columns=["clean", "corrupt", "right", "wrong"])


def _our_grid(pairs: pd.DataFrame, layers: int | None = None) -> NDArray:
    """Returns each head's effect. The time includes loading the model, and all the statistics."""
    prompts = (pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
    return np.asarray(api.patch(MODEL, *prompts, "heads", layers, device="cpu")["effect"])


@torch.no_grad()
def _their_grid(peer: Any, pairs: pd.DataFrame, heads_a_pass: int) -> NDArray:
    """Does the same with traces, which compute the logits of the last token alone."""
    tokenizer = peer.tokenizer
    clean, corrupt = (
        torch.tensor(tokenizer([tokenizer.bos_token + text for text in pairs[side]])["input_ids"])
        for side in ("clean", "corrupt")
    )
    answers = torch.tensor(
        [tokenizer(list(pairs[side]))["input_ids"] for side in ("right", "wrong")]
    )

    def difference(logits: torch.Tensor) -> torch.Tensor:
        by_copy = logits[:, -1].unflatten(0, (-1, len(pairs)))
        right, wrong = (by_copy[:, torch.arange(len(pairs)), ids[:, 0]] for ids in answers)
        return (right - wrong).mean(1)

    options = {"logits_to_keep": 1, "use_cache": False}
    states = []
    with peer.trace({"input_ids": clean}, **options):
        for block in peer.transformer.h:
            states.append(block.attn.c_proj.input.save())
    with peer.trace({"input_ids": corrupt}, **options):
        plain = peer.lm_head.output.save()

    width = peer.config.n_embd // peer.config.n_head
    effects = []
    for block, source in zip(peer.transformer.h, states, strict=True):
        for first_head in range(0, peer.config.n_head, heads_a_pass):
            with peer.trace({"input_ids": corrupt.repeat(heads_a_pass, 1)}, **options):
                heads = block.attn.c_proj.input
                for copy, part in enumerate(heads.split(len(pairs))):
                    columns = slice((first_head + copy) * width, (first_head + copy + 1) * width)
                    part[..., columns] = source[..., columns]
                patched = peer.lm_head.output.save()
            effects.append(difference(patched) - difference(plain))
    return torch.cat(effects).numpy()


if __name__ == "__main__":
    _our_grid(name_pairs(next(iter(_FRAMES.values())), int(sys.argv[1])), layers=11)
