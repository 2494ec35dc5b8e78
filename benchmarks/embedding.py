"""Mean vectors of every layer, for EWT sentences. Loading the model is not timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from minicons.cwe import CWE
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same_vectors
from benchmarks.usual.vectors import first_and_mean, hidden_states
from pipeline import api
from pipeline.notebook.vectors import Embedder
from pipeline.vectors.settings import EmbedSettings

MODELS = {"BERT-base": "google-bert/bert-base-uncased", "GPT-2": "openai-community/gpt2"}
SENTENCES = 512
# Twelve blocks, each with four square matrices for attention and eight's worth in its MLP.
MULTIPLICATIONS_PER_TOKEN = 12 * 12 * 768**2


class _Baseline(NamedTuple):
    """Another way to get the same vectors, and the ratio that we aim at."""

    title: str
    embed: Callable[[], NDArray]
    target: float | None


def rows() -> Iterator[Row]:
    """Compares each model on the same sample of sentences."""
    texts = api.read_corpus("data/sources/ud_en_ewt.yaml")["text"].drop_duplicates()
    texts = texts.sample(SENTENCES, random_state=0).tolist()
    for name, source in MODELS.items():
        yield from _compare(name, source, texts)


def _compare(name: str, source: str, texts: list[str]) -> Iterator[Row]:
    """Times one model against three baselines, and against the bound that its products set."""
    embedder = Embedder.load(source, None, False, "cpu", False, "refuse", EmbedSettings())
    peer = CWE(source, "cpu")
    plain = partial(hidden_states, peer.model, peer.tokenizer)
    lengths = [len(ids) for ids in peer.tokenizer(texts)["input_ids"]]

    def minicons(batch: list[str]) -> Any:
        return peer.encode_text(batch, layer="all")[1]

    def in_order(states: Callable[[list[str]], Any], order: NDArray) -> NDArray:
        _, mean = first_and_mean(states, peer.tokenizer, [texts[index] for index in order])
        return np.asarray(mean[:, np.argsort(order)])

    as_given = np.arange(len(texts))
    by_length = np.argsort(lengths, kind="stable")
    baselines = (
        _Baseline("transformers, padded batches of 32", partial(in_order, plain, as_given), 3),
        _Baseline("the same, sorted by length", partial(in_order, plain, by_length), 1.15),
        _Baseline("minicons, batches of 32", partial(in_order, minicons, as_given), None),
    )
    # Both sides warm up first.
    embedder.sentences(texts[:64], "mean")
    in_order(plain, by_length[:8])
    ours, bound, *others = race(
        lambda: embedder.sentences(texts, "mean"),
        partial(_multiply, sum(lengths) * MULTIPLICATIONS_PER_TOKEN),
        *(baseline.embed for baseline in baselines),
    )
    work = f"{name}, {SENTENCES} EWT sentences"
    for baseline, theirs in zip(baselines, others, strict=True):
        require_same_vectors(baseline.title, theirs.answer, ours.answer)
        yield Row(work, baseline.title, ours.seconds, theirs.seconds, baseline.target)
    against = "as many multiplications, in bare products"
    yield Row(work, against, ours.seconds, bound.seconds, 0.85)


def _multiply(multiplications: int) -> None:
    """Does this many multiplications, in products of the shape of an MLP's first."""
    states = torch.randn(1, 1024, 768)
    weights = torch.randn(1, 3072, 768)
    for _ in range(round(multiplications / (1024 * 768 * 3072))):
        states @ weights.mT
