"""The last token of SmolLM2's chat prompt, for each statement of cities.csv."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same
from benchmarks.usual.vectors import BATCH
from pipeline import api
from pipeline.notebook.vectors import Embedder, embed_settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def rows() -> Iterator[Row]:
    # It states no licence, so there is no manifest that would download it.
    cities = Path(os.environ.get("LAYERSCOPE_MIRROR", ""), "geometry_of_truth/cities.csv")
    if not cities.is_file():
        print(f"Skipped: the chat rows need {cities}, under LAYERSCOPE_MIRROR.", file=sys.stderr)
        return
    texts = api.read_corpus(cities, text_column="statement")["text"].tolist()
    network = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    half = network.config.num_hidden_layers // 2

    def ours(layers: range | None) -> Any:
        settings = embed_settings(layers, "residual", template="chat")
        embedder = Embedder.load(MODEL, None, False, "cpu", True, "refuse", settings)
        return partial(embedder.sentences, texts, "end")

    usual = partial(_sorted_batches, network, tokenizer, texts)
    # Single runs swing by more than these ratios stand from their targets.
    (found, seconds), (first, half_seconds), (expected, theirs) = race(
        ours(None), ours(range(half + 1)), usual, once_past=np.inf
    )
    for vectors in (found, first):
        same = expected[: len(vectors)]
        error = np.linalg.norm(vectors - same, axis=-1) / np.linalg.norm(same, axis=-1)
        require_same("chat vectors", error.max(), 1e-4)
    work = f"SmolLM2, {len(texts):,} statements in its chat template"
    yield Row(work, f"transformers, batches of {BATCH} sorted by length", seconds, theirs, 2.5)
    yield Row("The first half of its layers", "all of them", half_seconds, seconds, 1.8)


@torch.inference_mode()
def _sorted_batches(network: Any, tokenizer: Any, texts: list[str]) -> NDArray:
    talks = [[{"role": "user", "content": text}] for text in texts]
    prompts = tokenizer.apply_chat_template(talks, add_generation_prompt=True)["input_ids"]
    order, parts = np.argsort([*map(len, prompts)], kind="stable"), []
    for start in range(0, len(order), BATCH):
        ids = [prompts[at] for at in order[start : start + BATCH]]
        batch = tokenizer.pad({"input_ids": ids}, padding_side="right", return_tensors="pt")
        states = network(**batch, output_hidden_states=True, use_cache=False).hidden_states
        ends = batch["attention_mask"].sum(1) - 1
        parts.append(torch.stack([layer[range(len(ids)), ends] for layer in states]))
    return torch.cat(parts, 1).numpy()[:, np.argsort(order)]
