"""SmolLM2's greedy answers about cities: plain, steered, and over several strengths."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import prompt_files
from benchmarks.measure import Row, race, require_same, timed
from pipeline import api
from pipeline.analyses.generation.notebook.answering import Speaker
from pipeline.models.settings import Decoding, PromptSettings
from pipeline.models.writing import Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROMPTS = 128
_DECODING = Decoding(max_new_tokens=32)
_BATCH_SIZES = (16, 32, 64, 128)
_LAYER = 15
_STRENGTHS = (0.5, 1, 2, 4)


def rows() -> Iterator[Row]:
    """Compares Layerscope with transformers, steering with none, and a sweep with single runs."""
    mirror = Path(os.environ.get("LAYERSCOPE_MIRROR", ""))
    if not (mirror / "geometry_of_truth").is_dir():
        print("Skipped: the generation rows need LAYERSCOPE_MIRROR.", file=sys.stderr)
        return
    speaker = Speaker(MODEL, device="cpu")
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    questions = prompt_files.questions(mirror)["question"][:_PROMPTS].tolist()
    requests = prompt_files.requests(mirror, _PROMPTS)["prompt"].tolist()

    def answer(texts: list[str], interventions: Any = None) -> list[str]:
        settings = PromptSettings(template="chat")
        table = speaker.answer(texts, _DECODING, settings, interventions=interventions)
        return list(table["text"])

    answer(questions[:2])
    for work, texts in (("short answers", questions), ("answers of up to 32 tokens", requests)):
        usual = partial(_sorted_batches, network, tokenizer, texts)
        best_size = min(_BATCH_SIZES, key=lambda size: timed(partial(usual, size)).seconds)
        ours, theirs = race(partial(answer, texts), partial(usual, best_size), once_past=np.inf)
        # Rounding may decide a near tie between two tokens.
        require_same(work, np.mean(np.array(ours.answer) != theirs.answer).item(), 0.02)
        against = f"transformers, sorted batches of {best_size}"
        yield Row(f"SmolLM2, {len(texts)} {work}", against, ours.seconds, theirs.seconds, 1)

    # This direction is too short to change an answer, so every side writes as many tokens.
    direction = api.fit_direction(1e-6 * np.eye(2, network.config.hidden_size), [0, 1])
    sides = [partial(answer, requests, change) for change in (None, direction.add(1, _LAYER))]
    plain, steered = race(*sides, once_past=np.inf)
    yield Row("The same, steered", "not steered", steered.seconds, plain.seconds, 0.91)

    generator = speaker.generator
    asked = [Request(prompt) for prompt in _chat_ids(tokenizer, questions[: _PROMPTS // 2])]
    for tokens in ("all", "generated"):
        additions = [direction.add(strength, _LAYER, tokens) for strength in _STRENGTHS]
        variants = [addition.hooks(generator.model) for addition in additions]
        together, apart = race(
            partial(generator.answer, asked, _DECODING, variants),
            partial(_one_by_one, generator, asked, variants),
        )
        require_same("the sweep", float(together.answer != apart.answer), 0)
        work = f"{len(variants)} strengths on {len(asked)} short answers, `tokens: {tokens}`"
        yield Row(work, "one strength at a time", together.seconds, apart.seconds, None)


def _one_by_one(generator: Any, requests: list[Request], variants: Sequence[Any]) -> list[Any]:
    return [generator.answer(requests, _DECODING, [hooks])[0] for hooks in variants]


def _chat_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    conversations = [[{"role": "user", "content": text}] for text in texts]
    prompts = tokenizer.apply_chat_template(conversations, add_generation_prompt=True)
    return list(prompts["input_ids"])


@torch.inference_mode()
def _sorted_batches(network: Any, tokenizer: Any, texts: list[str], size: int) -> list[str]:
    """Generates in batches that are sorted by length and padded on the left."""
    prompts = _chat_ids(tokenizer, texts)
    order = np.argsort([len(prompt) for prompt in prompts], kind="stable")
    answers = []
    for start in range(0, len(order), size):
        ids = [prompts[index] for index in order[start : start + size]]
        batch = tokenizer.pad({"input_ids": ids}, return_tensors="pt")
        output = network.generate(**batch, max_new_tokens=_DECODING.max_new_tokens, do_sample=False)
        new_ids = output[:, batch["input_ids"].shape[1] :]
        answers += tokenizer.batch_decode(new_ids, skip_special_tokens=True)
    return [answers[index] for index in np.argsort(order)]
