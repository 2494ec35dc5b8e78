"""Answers to prompts that are given in memory."""

import os
import warnings
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import pandas as pd

from pipeline.analyses.generation.compute.prompting import Prompting
from pipeline.models.chat import extract_chat_template
from pipeline.models.generating import Generator, require_generative
from pipeline.models.inspecting import inspect_checkpoint
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.settings import Decoding, PromptSettings
from pipeline.notebook.arguments import as_list, as_source, prompt_text
from pipeline.notebook.identity import identify_weights
from pipeline.notebook.intervening import intervening
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.settings import EmbedSettings

_COLUMNS = ["sentence", "text", "tokens", "logprob", "cut_off", "ids"]


class Speaker:
    """A model that answers. The arguments are those of `layerscope.generate`.

    `purpose` is what a model that is not causal is told that it cannot do.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        revision: str | None = None,
        trust_remote_code: bool = False,
        device: str = "auto",
        precision: str = "float32",
        purpose: str = "generate",
    ) -> None:
        self._runtime = RuntimeSettings.parse({"device": device})
        self._precision = EmbedSettings.parse({"precision": precision}).precision
        self._checkpoint = Checkpoint.find(as_source(model), revision, trust_remote_code)
        self._card = inspect_checkpoint(self._checkpoint, hashed=False)
        require_generative(self._card, as_source(model), purpose)
        self._tokenizer = copy_backend_tokenizer(self._checkpoint.tokenizer)

    @cached_property
    def model(self) -> LanguageModel:
        """It is loaded only once the prompts have been checked."""
        return LanguageModel.load(
            self._checkpoint, self._runtime, self._card, head=True, precision=self._precision
        )

    @cached_property
    def generator(self) -> Generator:
        return Generator(self.model, self._checkpoint.tokenizer)

    def prompting(self, settings: PromptSettings, bos: bool = True) -> Prompting:
        """Return all that decides the tokens of its prompts."""
        chat = extract_chat_template(self._checkpoint.tokenizer)
        return Prompting(self._card, self._tokenizer, chat, settings, bos)

    def intervening(
        self, interventions: Any, generates: bool = False
    ) -> AbstractContextManager[None]:
        """Return a context inside which the model runs under a user's interventions."""
        if interventions is not None:
            # A direction refuses any model but its own, so the card must identify the model.
            self.model.card = identify_weights(self.model.card, self._checkpoint)
        return intervening(self.model, self._tokenizer, interventions, generates)

    def answer(
        self,
        prompts: Any,
        decoding: Decoding,
        settings: PromptSettings,
        bos: bool = True,
        interventions: Any = None,
    ) -> pd.DataFrame:
        """Make the table that `layerscope.generate` returns."""
        texts = [prompt_text(text, index) for index, text in enumerate(as_list(prompts, "prompts"))]
        asked = self.prompting(settings, bos).requests(texts, decoding)
        for message in asked.warnings:
            warnings.warn(message, stacklevel=3)

        with self.intervening(interventions, generates=True):
            (answers,) = self.generator.answer(asked.requests, decoding)
        rows = []
        for index, answer in enumerate(answers):
            sentence = index // decoding.samples
            logprob = float(sum(answer.logprobs))
            rows.append(
                (sentence, answer.text, len(answer.ids), logprob, answer.cut_off, answer.ids)
            )
        return pd.DataFrame(rows, columns=_COLUMNS)
