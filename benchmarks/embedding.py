"""Mean vectors of every layer, for EWT sentences. Loading the model is not timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from minicons.cwe import CWE
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same
from benchmarks.usual.vectors import first_and_mean, hidden_states
from pipeline import api
from pipeline.notebook.vectors import Embedder
from pipeline.vectors.settings import EmbedSettings

MODELS = {"BERT-base": "google-bert/bert-base-uncased", "GPT-2": "openai-community/gpt2"}
SENTENCES = 512
# Twelve blocks, each with four square matrices for attention and eight's worth in its MLP.
MULTIPLICATIONS_PER_TOKEN = 12 * 12 * 768**2


def rows() -> Iterator[Row]:
    texts = api.read_corpus("data/sources/ud_en_ewt.yaml")["text"].drop_duplicates()
    texts = texts.sample(SENTENCES, random_state=0).tolist()
    for name, source in MODELS.items():
        yield from _compare(name, source, texts)


def _compare(name: str, source: str, texts: list[str]) -> Iterator[Row]:
    embedder, theirs = (
        Embedder.load(source, None, False, "cpu", False, "refuse", EmbedSettings()),
        CWE(source, "cpu"),
    )
    plain = partial(hidden_states, theirs.model, theirs.tokenizer)
    lengths = [len(ids) for ids in theirs.tokenizer(texts)["input_ids"]]

    def minicons(batch: list[str]) -> Any:
        return theirs.encode_text(batch, layer="all")[1]

    def in_order(states: Callable[[list[str]], Any], order: NDArray) -> NDArray:
        _, mean = first_and_mean(states, theirs.tokenizer, [texts[at] for at in order])
        return np.asarray(mean[:, np.argsort(order)])

    as_given, by_length = np.arange(len(texts)), np.argsort(lengths, kind="stable")
    baselines = (
        ("transformers, padded batches of 32", partial(in_order, plain, as_given), 3),
        ("the same, sorted by length", partial(in_order, plain, by_length), 1.15),
        ("minicons, batches of 32", partial(in_order, minicons, as_given), None),
    )
    embedder.sentences(texts[:64], "mean")
    in_order(plain, by_length[:8])
    (expected, ours), (_, bound), *others = race(
        lambda: embedder.sentences(texts, "mean"),
        partial(_multiply, sum(lengths) * MULTIPLICATIONS_PER_TOKEN),
        *(side for _, side, _ in baselines),
    )
    work = f"{name}, {SENTENCES} EWT sentences"
    for (against, _, target), (found, seconds) in zip(baselines, others, strict=True):
        error = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
        require_same(against, error.max(), 1e-4)
        yield Row(work, against, ours, seconds, target)
    yield Row(work, "as many multiplications, in bare products", ours, bound, 0.85)


def _multiply(multiplications: int) -> None:
    a, b = torch.randn(1, 1024, 768), torch.randn(1, 3072, 768)
    for _ in range(round(multiplications / (1024 * 768 * 3072))):
        a @ b.mT
