"""Vectors for sentences and words given in memory."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from pipeline.corpora.sentence import Span, joined
from pipeline.corpora.word_splitting import splitting_of
from pipeline.errors import InputError
from pipeline.models.auto_pooling import UNCHECKED
from pipeline.models.card import resolve_layers
from pipeline.models.chat import chat_of
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, backend_of
from pipeline.models.prompts import Prompter
from pipeline.models.settings import MAX_LAYERS, TokenizeSettings
from pipeline.models.stored import Chat
from pipeline.models.token_table import Counts
from pipeline.models.tokenizing import Tokens, unknown_id
from pipeline.notebook.arguments import listed, prompt_text, sentence_with_words, source_of
from pipeline.notebook.identity import identified
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.conversation import is_conversation
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import RESIDUAL, Origin, View


def embed_settings(layers: Any, site: str, **others: object) -> EmbedSettings:
    if not isinstance(site, str):
        raise InputError(f"site must be residual, attention or mlp, and is {site!r}.")
    if isinstance(layers, range):
        # One layer over the limit is enough to be refused, so the rest are never built.
        layers = list(layers[: MAX_LAYERS + 1])
    elif isinstance(layers, np.ndarray | np.integer):
        layers = np.ravel(layers).tolist()
    elif isinstance(layers, list | tuple):
        layers = [layer.item() if isinstance(layer, np.integer) else layer for layer in layers]
    return EmbedSettings.parse({"layers": layers, "sites": site, **others})


class Embedder:
    def __init__(
        self,
        model: LanguageModel,
        tokenizer: Tokenizer,
        chat: Chat | None,
        tokenizing: TokenizeSettings,
        settings: EmbedSettings,
    ) -> None:
        self.card, self.tokenizer, self.chat = model.card, tokenizer, chat
        self.tokenizing, self.settings, self.extract = tokenizing, settings, Extractor(model)
        self.layers = resolve_layers(self.card.layers, settings.sites, settings.layers)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        revision: str | None,
        trust_remote_code: bool,
        device: str,
        bos: bool,
        too_long: str,
        settings: EmbedSettings,
    ) -> Self:
        if too_long == "drop":
            raise InputError("too_long: dropping would shift the rows. Use refuse or window.")
        tokenizing = TokenizeSettings.parse({"bos": bos, "too_long": too_long})
        runtime = RuntimeSettings.parse({"device": device})
        checkpoint = Checkpoint.find(source_of(model), revision, trust_remote_code)
        tokenizer, chat = backend_of(checkpoint.tokenizer), chat_of(checkpoint.tokenizer)
        loaded = LanguageModel.load(checkpoint, runtime, precision=settings.precision)
        card = identified(loaded.card, checkpoint)
        loaded.card = replace(card, declaration=checkpoint.declaration())
        return cls(loaded, tokenizer, chat, tokenizing, settings)

    def sentences(self, sentences: Any, pooling: str, second: Any = None) -> Embedded:
        texts = _texts(sentences, "sentences")
        template = self.settings.template_for(any(map(is_conversation, texts)))
        if pooling == "auto":
            auto = self.card.auto_pooling(template)
            if not auto.is_checked:
                warnings.warn(UNCHECKED.format(pooling=auto.pooling), stacklevel=3)
        pooling = self.card.resolve_pooling(pooling, template)
        if paired := second is not None:
            if len(partners := _texts(second, "second")) != len(texts):
                raise InputError(f"There are {len(texts)} sentences and {len(partners)} partners.")
            texts = list(map(joined, texts, partners))
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        # A hook may give a repeated sentence another answer.
        computed = texts if self.extract.model.hooks_see_sentences else list(row_of)
        tokens, prompter = self._tokens(computed, None, paired)
        for text, own in zip(computed, tokens, strict=True):
            if not own.ids:
                raise InputError(
                    f"Sentence {texts.index(text)}, {text!a}, has no tokens in this model."
                )
        vectors = self._vectors(tokens, prompter, "sentence", pooling, paired)
        if len(computed) == len(texts):
            return vectors
        return vectors[:, [row_of[text] for text in texts]]

    def words(self, sentences: Any, subword: str) -> Embedded:
        if subword not in ("mean", "first", "last"):
            raise InputError(f"subword must be mean, first or last, and is {subword!r}.")
        given = [
            sentence_with_words(sentence, index)
            for index, sentence in enumerate(listed(sentences, "sentences"))
        ]
        vectors = self.spans([s.text for s in given], [s.spans for s in given], subword)
        assert vectors.origin
        vectors.origin = vectors.origin.model_copy(update={"word_splitting": splitting_of(given)})
        return vectors

    def spans(
        self, texts: list[str], spans: Sequence[Sequence[Span]], pooling: str, paired: bool = False
    ) -> Embedded:
        """A row for each range of characters of each text."""
        tokens, prompter = self._tokens(texts, spans, paired)
        for index, (text, own) in enumerate(zip(texts, tokens, strict=True)):
            for span, (start, end) in zip(spans[index], own.words or (), strict=True):
                if start == end:
                    word = text[slice(*span)]
                    codes = " ".join(f"U+{ord(character):04X}" for character in word)
                    cause = ", or its chat template leaves it out" if is_conversation(text) else ""
                    raise InputError(
                        f"In sentence {index}, the word {word!r} ({codes}) has no subword "
                        f"in this model{cause}."
                    )
        return self._vectors(tokens, prompter, "word", pooling, paired)

    def _tokens(
        self, texts: list[str], spans: Sequence[Sequence[Span]] | None, paired: bool
    ) -> tuple[list[Tokens], Prompter]:
        kinds = {"paired": paired, "conversations": any(map(is_conversation, texts))}
        prompter = Prompter(
            self.tokenizer, self.card, self.chat, self.tokenizing, self.settings, **kinds
        )
        tokens = prompter(texts, spans)
        counts, unknown = Counts(), unknown_id(self.tokenizer)
        for own in tokens:
            counts.add(own, prompter.frame, unknown)
        # A text or a word without tokens is refused by the caller, so it needs no warning.
        for message in counts.windowing() + counts.unknown_share() + prompter.remarks():
            warnings.warn(message, stacklevel=4)
        return tokens, prompter

    def _vectors(
        self, tokens: list[Tokens], prompter: Prompter, unit: str, pooling: str, paired: bool
    ) -> Embedded:
        view = View(self.settings.sites[0], pooling)
        stack = self.extract(tokens, prompter.frame, [pooling], self.layers)[view]
        added_bos = len(prompter.frame.prefix) > len(self.card.prefix)
        origin = Origin.of(
            self.card,
            unit,
            view,
            added_bos,
            paired,
            precision=self.settings.precision,
            **prompter.used,
        )
        asked = self.settings.layers is not None or view.site != RESIDUAL
        return Embedded.of(stack, origin, self.layers[view.site], asked)


def _texts(given: Any, name: str) -> list[str]:
    return [prompt_text(sentence, index) for index, sentence in enumerate(listed(given, name))]
