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

from benchmarks.measure import Row, race, require_same_vectors
from benchmarks.usual.vectors import BATCH
from pipeline import api
from pipeline.notebook.vectors import Embedder, embed_settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def rows() -> Iterator[Row]:
    """Compares Layerscope with sorted batches, and half of the layers with all of them."""
    # The corpus states no licence, so there is no manifest that would download it.
    cities = Path(os.environ.get("LAYERSCOPE_MIRROR", ""), "geometry_of_truth/cities.csv")
    if not cities.is_file():
        print(f"Skipped: the chat rows need {cities}, under LAYERSCOPE_MIRROR.", file=sys.stderr)
        return
    texts = api.read_corpus(cities, text_column="statement")["text"].tolist()
    network = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    half = network.config.num_hidden_layers // 2

    def load_embedder(layers: range | None) -> Any:
        settings = embed_settings(layers, "residual", template="chat")
        embedder = Embedder.load(MODEL, None, False, "cpu", True, "refuse", settings)
        return partial(embedder.sentences, texts, "end")

    usual = partial(_sorted_batches, network, tokenizer, texts)
    # Single runs swing by more than these ratios stand from their targets.
    ours, ours_half, theirs = race(
        load_embedder(None), load_embedder(range(half + 1)), usual, once_past=np.inf
    )
    for vectors in (ours.answer, ours_half.answer):
        require_same_vectors("chat vectors", vectors, theirs.answer[: len(vectors)])
    work = f"SmolLM2, {len(texts):,} statements in its chat template"
    against = f"transformers, batches of {BATCH} sorted by length"
    yield Row(work, against, ours.seconds, theirs.seconds, 2.5)
    yield Row("The first half of its layers", "all of them", ours_half.seconds, ours.seconds, 1.8)


@torch.inference_mode()
def _sorted_batches(network: Any, tokenizer: Any, texts: list[str]) -> NDArray:
    """Takes each prompt's last token from padded batches, as (layers, texts, width)."""
    conversations = [[{"role": "user", "content": text}] for text in texts]
    prompts = tokenizer.apply_chat_template(conversations, add_generation_prompt=True)["input_ids"]
    order = np.argsort([len(prompt) for prompt in prompts], kind="stable")
    parts = []
    for start in range(0, len(order), BATCH):
        ids = [prompts[index] for index in order[start : start + BATCH]]
        batch = tokenizer.pad({"input_ids": ids}, padding_side="right", return_tensors="pt")
        states = network(**batch, output_hidden_states=True, use_cache=False).hidden_states
        ends = batch["attention_mask"].sum(1) - 1
        parts.append(torch.stack([layer[range(len(ids)), ends] for layer in states]))
    return torch.cat(parts, 1).numpy()[:, np.argsort(order)]
