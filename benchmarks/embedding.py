"""Mean vectors of every layer, for EWT sentences. Loading the model is not timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from minicons.cwe import CWE
from numpy.typing import NDArray

from benchmarks.measure import Row, require_same, timed
from pipeline import api
from pipeline.notebook.vectors import Embedder
from pipeline.runtime.products import products

MODELS = {"BERT-base": "google-bert/bert-base-uncased", "GPT-2": "openai-community/gpt2"}
SENTENCES = 512
BATCH = 32


def rows() -> Iterator[Row]:
    texts = api.read_corpus("data/sources/ud_en_ewt.yaml")["text"].drop_duplicates()
    texts = texts.sample(SENTENCES, random_state=0).tolist()
    for name, source in MODELS.items():
        yield from _compare(name, source, texts)


def _compare(name: str, source: str, texts: list[str]) -> Iterator[Row]:
    embedder, theirs = Embedder(source, None, False, "cpu", False, "refuse"), CWE(source, "cpu")
    embedder.sentences(texts[:8], "mean")
    expected, ours = timed(lambda: embedder.sentences(texts, "mean"))

    def plain(batch: list[str]) -> Any:
        encoded = theirs.tokenizer(batch, padding=True, return_tensors="pt")
        return theirs.model(**encoded, output_hidden_states=True, use_cache=False).hidden_states

    def minicons(batch: list[str]) -> Any:
        return theirs.encode_text(batch, layer="all")[1]

    plain(texts[:8])
    by_length = np.argsort(
        [len(ids) for ids in theirs.tokenizer(texts)["input_ids"]], kind="stable"
    )
    baselines = (
        ("transformers, padded batches of 32", plain, np.arange(len(texts)), 3),
        ("the same, sorted by length", plain, by_length, 1.15),
        ("minicons, batches of 32", minicons, np.arange(len(texts)), None),
    )
    work = f"{name}, {SENTENCES} EWT sentences"
    for against, states, order, target in baselines:
        found, seconds = timed(partial(_batched, states, theirs.tokenizer, texts, order))
        error = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
        require_same(against, error.max(), 1e-4)
        yield Row(work, against, ours, seconds, target)

    tokens = sum(map(len, theirs.tokenizer(texts)["input_ids"]))
    a, b = torch.randn(1, 2048, 768), torch.randn(1, 3072, 768)
    for against, product in (("torch's", lambda: a @ b.mT), ("oneDNN's", lambda: products(a, b))):
        per_multiplication = min(timed(product)[1] for _ in range(10)) / (2048 * 768 * 3072)
        bound = tokens * 12 * 12 * 768**2 * per_multiplication
        yield Row(work, f"its matrix products alone, at {against} best rate", ours, bound, 0.85)


@torch.inference_mode()
def _batched(
    states: Callable[[list[str]], Any], tokenizer: Any, texts: list[str], order: NDArray
) -> NDArray:
    parts = []
    for start in range(0, len(texts), BATCH):
        batch = [texts[at] for at in order[start : start + BATCH]]
        encoded = tokenizer(
            batch, padding=True, return_tensors="pt", return_special_tokens_mask=True
        )
        own = (encoded["attention_mask"] * (1 - encoded["special_tokens_mask"])).float()
        weights = (own / own.sum(1, keepdim=True))[:, None]
        parts.append(torch.stack([(weights @ layer)[:, 0] for layer in states(batch)]))
    return torch.cat(parts, 1).numpy()[:, np.argsort(order)]
