"""From 2,000 conversations to attention probes on three of SmolLM2's layers, and their memory."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import probelab
import torch
import transformers
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from benchmarks.chat import MODEL
from benchmarks.chat_files import city_chats
from benchmarks.measure import Row, race, require_same, require_same_vectors
from benchmarks.token_memory import peak_megabytes
from benchmarks.usual.vectors import BATCH
from pipeline import api
from pipeline.stats.thresholds import threshold_within_rows

LAYERS = [8, 15, 22]
_CONVERSATIONS = 2000
_TESTED = 400
_TEXTS_FOR_MEMORY = 2000


def rows() -> Iterator[Row]:
    """Races probelab, and compares the peak memory of two dumps."""
    with TemporaryDirectory() as folder:
        few = peak_megabytes(Path(folder), _TEXTS_FOR_MEMORY, tokens_per_text=50)
        many = peak_megabytes(Path(folder), _TEXTS_FOR_MEMORY, tokens_per_text=500)
    work = "Peak MB of the three token probes on a dump of 1,000,000 tokens"
    yield Row(work, "100,000 tokens", many, few, 1)

    mirror = Path(os.environ.get("LAYERSCOPE_MIRROR", ""))
    if not (mirror / "geometry_of_truth").is_dir():
        print("Skipped: the monitors need geometry_of_truth in LAYERSCOPE_MIRROR.", file=sys.stderr)
        return
    chats = [*city_chats(mirror), *city_chats(mirror, "neg_cities")][:_CONVERSATIONS]
    conversations: Any = [chat["messages"] for chat in chats]
    labels = np.array([chat["label"] == "wrong" for chat in chats])
    cities, groups = np.unique(
        [turns[0]["content"] for turns in conversations], return_inverse=True
    )
    is_test = groups < len(cities) * _TESTED / _CONVERSATIONS

    ours, theirs = race(
        partial(_by_layerscope, conversations, labels, groups, is_test),
        partial(_by_probelab, conversations, labels, is_test),
    )
    require_same_vectors("token vectors", ours.answer[0], theirs.answer[0])
    _compare_scores(labels[is_test], ours.answer[1][:, is_test], theirs.answer[1][:, is_test])
    work = f"{_CONVERSATIONS:,} conversations to attention probes on three layers of SmolLM2"
    against = "probelab, on sorted batches that stop at the last of those layers"
    yield Row(work, against, ours.seconds, theirs.seconds, 2)


def _by_layerscope(
    conversations: Any, labels: NDArray, groups: NDArray, is_test: NDArray
) -> tuple[NDArray, NDArray]:
    """Returns the token vectors, and each conversation's scores as (layers, conversations)."""
    tokens = api.embed_tokens(MODEL, conversations, LAYERS, turns="assistant", device="cpu")
    split = np.where(is_test, "test", "train")
    probe = api.fit_probe(tokens, labels, split, "attention", groups=groups, device="cpu")
    return np.asarray(tokens.vectors), probe.scores(tokens)


def _by_probelab(conversations: Any, labels: NDArray, is_test: NDArray) -> tuple[NDArray, NDArray]:
    """Does the same with probelab's attention probe, under its defaults."""
    by_conversation = _answer_states(conversations)

    def activations(layer: int, rows: NDArray) -> Any:
        states = [by_conversation[row][layer] for row in rows]
        offsets = torch.tensor([0, *np.cumsum([len(answer) for answer in states])])
        return probelab.Activations.from_flat(torch.cat(states), offsets)

    scores = []
    train = np.flatnonzero(~is_test)
    for layer in range(len(LAYERS)):
        probe = probelab.probes.Attention(seed=0).fit(
            activations(layer, train), labels[train].tolist()
        )
        scores.append(probe.predict(activations(layer, np.arange(len(labels)))))
    return torch.cat(by_conversation, 1).numpy(), torch.stack(scores).numpy()


@torch.no_grad()
def _answer_states(conversations: Any) -> list[torch.Tensor]:
    """Gives each answer's states (layers, tokens, width). probelab leaves this to transformers."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    network = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    network.layers = network.layers[: max(LAYERS)]
    network.norm = torch.nn.Identity()
    prompts = tokenizer.apply_chat_template(conversations)["input_ids"]
    questions = [turns[:-1] for turns in conversations]
    openings = tokenizer.apply_chat_template(questions, add_generation_prompt=True)["input_ids"]

    answers: dict[int, torch.Tensor] = {}
    order = np.argsort([len(prompt) for prompt in prompts], kind="stable")
    for rows in np.split(order, range(BATCH, len(order), BATCH)):
        ids = [prompts[row] for row in rows]
        batch = tokenizer.pad({"input_ids": ids}, padding_side="right", return_tensors="pt")
        states = network(**batch, output_hidden_states=True, use_cache=False).hidden_states
        stack = torch.stack([states[layer] for layer in LAYERS], 1)
        for row, row_states in zip(rows, stack, strict=True):
            # The template closes the turn with two tokens of its own.
            answers[row] = row_states[:, len(openings[row]) : len(prompts[row]) - 2].clone()
    return [answers[row] for row in range(len(prompts))]


def _compare_scores(labels: NDArray, ours: NDArray, theirs: NDArray) -> None:
    """Prints both sides' AUROC, and checks our recall on the scored rows against probelab's."""
    for name, scores in (("Layerscope", ours), ("probelab", theirs)):
        aurocs = ", ".join(f"{roc_auc_score(labels, layer):.3f}" for layer in scores)
        print(f"Test AUROC of {name} at layers {LAYERS}: {aurocs}.", file=sys.stderr)
    for scores in ours:
        recall = np.mean(scores[labels] > threshold_within_rows(scores[~labels], 0.01))
        expected = probelab.metrics.recall_at_fpr(labels.astype(int), scores, fpr=0.01)
        require_same("recall at 1%", abs(recall - expected), 1e-9)
