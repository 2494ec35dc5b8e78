"""Vectors for sentences and words that are given in memory, as the API's calls need them.

The warnings here set `stacklevel` so that they point at the user's own call of the API.
"""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import psutil
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pipeline.corpora.sentence import Span, join_pair
from pipeline.corpora.word_splitting import learn_splitting
from pipeline.errors import InputError
from pipeline.models.auto_pooling import UNCHECKED_WARNING
from pipeline.models.card import resolve_layers
from pipeline.models.chat import extract_chat_template
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.prompts import Prompter
from pipeline.models.settings import MAX_LAYERS, TokenizeSettings
from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.models.sites import Site
from pipeline.models.stored import Chat
from pipeline.models.token_places import TokenPlaces
from pipeline.models.token_table import Counts
from pipeline.models.tokenizing import Tokens, unknown_id
from pipeline.notebook.arguments import as_list, as_source, prompt_text, sentence_with_words
from pipeline.notebook.identity import identify_weights
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.conversation import is_conversation
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import TOKEN_POOLING, Origin, View


def embed_settings(layers: Any, site: str, **others: object) -> EmbedSettings:
    """Check a call's arguments as params are checked. `layers` may also be a range or an array."""
    if not isinstance(site, str):
        *first_kinds, last_kind = SITE_KINDS
        raise InputError(f"site must be {', '.join(first_kinds)} or {last_kind}, and is {site!r}.")
    if isinstance(layers, range):
        # One layer over the limit is enough to be refused, so the rest are never built.
        layers = list(layers[: MAX_LAYERS + 1])
    elif isinstance(layers, np.ndarray | np.integer):
        layers = np.ravel(layers).tolist()
    elif isinstance(layers, list | tuple):
        layers = [layer.item() if isinstance(layer, np.integer) else layer for layer in layers]
    return EmbedSettings.parse({"layers": layers, "sites": site, **others})


class Embedder:
    """A model with its tokenizer, which turns texts into vectors (layers, rows, width)."""

    def __init__(
        self,
        model: LanguageModel,
        tokenizer: Tokenizer,
        chat: Chat | None,
        tokenizing: TokenizeSettings,
        settings: EmbedSettings,
    ) -> None:
        self.card = model.card
        self.tokenizer = tokenizer
        self.chat = chat
        self.tokenizing = tokenizing
        self.settings = settings
        self.extractor = Extractor(model, settings.tf32)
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
        """Load a model from a folder or the hub. The arguments are those of `layerscope.embed`."""
        if too_long == "drop":
            raise InputError("too_long: dropping would shift the rows. Use refuse or window.")
        tokenizing = TokenizeSettings.parse({"bos": bos, "too_long": too_long})
        runtime = RuntimeSettings.parse({"device": device})
        checkpoint = Checkpoint.find(as_source(model), revision, trust_remote_code)
        tokenizer = copy_backend_tokenizer(checkpoint.tokenizer)
        chat = extract_chat_template(checkpoint.tokenizer)
        language_model = LanguageModel.load(checkpoint, runtime, precision=settings.precision)
        card = identify_weights(language_model.card, checkpoint)
        language_model.card = replace(card, declaration=checkpoint.declaration())
        return cls(language_model, tokenizer, chat, tokenizing, settings)

    def sentences(self, sentences: Any, pooling: str, second: Any = None) -> Embedded:
        """Compute a row for each sentence, or for each pair of one with its partner in `second`."""
        texts = _read_texts(sentences, "sentences")
        pooling = self._resolve_pooling(pooling, texts)
        paired = second is not None
        if paired:
            texts = _join_pairs(texts, _read_texts(second, "second"))

        row_of_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        # Each text is computed once, unless a hook may give a repeated one another answer.
        texts_to_run = texts if self.extractor.model.hooks_see_sentences else list(row_of_text)
        tokens, prompter = self._tokenize(texts_to_run, None, paired)
        _require_tokens(texts, texts_to_run, tokens)
        vectors = self._compute_vectors(tokens, prompter, "sentence", pooling, paired)
        if len(texts_to_run) == len(texts):
            return vectors
        return vectors[:, [row_of_text[text] for text in texts]]

    def tokens(self, sentences: Any, second: Any = None) -> tuple[Embedded, pd.DataFrame]:
        """Compute a row for each token that `mean` would pool.

        Returns:
            The vectors, and a table with each token's `sentence`, `position` and `token`, and the
            fields of `TokenPlaces` as `start`, `end`, `message` and `piece`.
        """
        texts = _read_texts(sentences, "sentences")
        paired = second is not None
        if paired:
            texts = _join_pairs(texts, _read_texts(second, "second"))
        tokens, prompter = self._tokenize(texts, None, paired)
        _require_tokens(texts, texts, tokens)
        places = list(prompter.token_places(texts))
        counts = [len(text_places.ids) for text_places in places]
        self._require_memory(sum(counts))

        view = View(self.settings.sites[0], TOKEN_POOLING)
        unpooled = self.extractor.token_vectors(tokens, prompter.frame, self.layers)
        fields = TokenPlaces._fields
        ids, starts, ends, messages, pieces = (_joined(places, field) for field in fields)
        columns = {
            "sentence": np.repeat(np.arange(len(texts)), counts),
            "position": unpooled.positions,
            "token": [self.tokenizer.id_to_token(token_id) for token_id in ids],
            "start": starts,
            "end": ends,
            "message": messages,
            "piece": pieces,
        }
        vectors = self._with_origin(unpooled.stacks[view.site], prompter, "sentence", view, paired)
        return vectors, pd.DataFrame(columns)

    def _require_memory(self, token_count: int) -> None:
        """Refuse unpooled vectors that would not fit, before the model runs."""
        kind = self.settings.sites[0]
        layer_count = len(self.layers[kind])
        width = self.extractor.model.site_shape(Site(kind, self.layers[kind][0])).width
        needed = 4 * layer_count * token_count * width
        free = psutil.virtual_memory().available
        if needed > free:
            raise InputError(
                f"{token_count:,} tokens at {layer_count} layers need {byte_size(needed)}, and "
                f"{byte_size(free)} of memory are free. Name fewer `layers`, or make a study, "
                "which keeps them on disk."
            )

    def words(self, sentences: Any, subword: str) -> Embedded:
        """Compute a row for each word of each sentence, pooling its subwords by `subword`."""
        if subword not in ("mean", "first", "last"):
            raise InputError(f"subword must be mean, first or last, and is {subword!r}.")
        split_sentences = [
            sentence_with_words(sentence, index)
            for index, sentence in enumerate(as_list(sentences, "sentences"))
        ]
        texts = [sentence.text for sentence in split_sentences]
        spans = [sentence.spans for sentence in split_sentences]
        vectors = self.spans(texts, spans, subword)
        assert vectors.origin
        word_splitting = learn_splitting(split_sentences)
        vectors.origin = vectors.origin.model_copy(update={"word_splitting": word_splitting})
        return vectors

    def spans(
        self, texts: list[str], spans: Sequence[Sequence[Span]], pooling: str, paired: bool = False
    ) -> Embedded:
        """Compute a row for each range of characters of each text."""
        tokens, prompter = self._tokenize(texts, spans, paired)
        for index, (text, text_tokens) in enumerate(zip(texts, tokens, strict=True)):
            for span, (start, end) in zip(spans[index], text_tokens.words or (), strict=True):
                if start == end:
                    raise _no_subword_error(index, text, span)
        return self._compute_vectors(tokens, prompter, "word", pooling, paired)

    def _resolve_pooling(self, pooling: str, texts: list[str]) -> str:
        """Check a pooling and replace `auto`, with a warning if that is only a guess."""
        conversations = any(map(is_conversation, texts))
        template = self.settings.template_for(conversations)
        if pooling == "auto":
            auto = self.card.auto_pooling(template, turns=self.settings.turns)
            if not auto.is_checked:
                warnings.warn(UNCHECKED_WARNING.format(pooling=auto.pooling), stacklevel=4)
        return self.card.resolve_pooling(
            pooling, template, turns=self.settings.turns, conversations=conversations
        )

    def _tokenize(
        self, texts: list[str], spans: Sequence[Sequence[Span]] | None, paired: bool
    ) -> tuple[list[Tokens], Prompter]:
        """Tokenize texts in their prompts, and warn of what the model will not read as written."""
        prompter = Prompter(
            self.tokenizer,
            self.card,
            self.chat,
            self.tokenizing,
            self.settings,
            paired=paired,
            conversations=any(map(is_conversation, texts)),
            by_span=spans is not None,
        )
        tokens = prompter(texts, spans)
        counts = Counts()
        unknown = unknown_id(self.tokenizer)
        for text_tokens in tokens:
            counts.add(text_tokens, prompter.frame, unknown)
        # A text or a word without tokens is refused by the caller, so it needs no warning.
        for message in (
            counts.window_warnings() + counts.unknown_token_warnings() + prompter.remarks()
        ):
            warnings.warn(message, stacklevel=4)
        return tokens, prompter

    def _compute_vectors(
        self, tokens: list[Tokens], prompter: Prompter, unit: str, pooling: str, paired: bool
    ) -> Embedded:
        """Run the model, and label the vectors with their origin."""
        view = View(self.settings.sites[0], pooling)
        stack = self.extractor(tokens, prompter.frame, [pooling], self.layers)[view]
        return self._with_origin(stack, prompter, unit, view, paired)

    def _with_origin(
        self, stack: NDArray, prompter: Prompter, unit: str, view: View, paired: bool
    ) -> Embedded:
        """Label vectors with what made them."""
        added_bos = len(prompter.frame.prefix) > len(self.card.prefix)
        origin = Origin.from_card(
            self.card,
            unit,
            view,
            added_bos,
            paired,
            precision=self.settings.precision,
            **prompter.effective_settings,
        )
        has_chosen_layers = self.settings.layers is not None or view.site != RESIDUAL
        return Embedded.of(stack, origin, self.layers[view.site], has_chosen_layers)


def _read_texts(argument: Any, name: str) -> list[str]:
    """Return the texts of the argument that the user knows by `name`."""
    return [prompt_text(sentence, index) for index, sentence in enumerate(as_list(argument, name))]


def _require_tokens(all_texts: list[str], texts: list[str], tokens: list[Tokens]) -> None:
    """Refuse any of `texts` that got no token. The message numbers it among `all_texts`."""
    for text, text_tokens in zip(texts, tokens, strict=True):
        if not text_tokens.ids:
            raise InputError(
                f"Sentence {all_texts.index(text)}, {text!a}, has no tokens in this model."
            )


def _joined(places: Iterable[TokenPlaces], field: str) -> list[Any]:
    return list(chain.from_iterable(getattr(text_places, field) for text_places in places))


def _join_pairs(texts: list[str], partners: list[str]) -> list[str]:
    if len(partners) != len(texts):
        raise InputError(f"There are {len(texts)} sentences and {len(partners)} partners.")
    return [join_pair(text, partner) for text, partner in zip(texts, partners, strict=True)]


def _no_subword_error(index: int, text: str, span: Span) -> InputError:
    """Return the error for a word without tokens. Its code points show an invisible one."""
    word = text[slice(*span)]
    code_points = " ".join(f"U+{ord(character):04X}" for character in word)
    cause = ", or its chat template leaves it out" if is_conversation(text) else ""
    return InputError(
        f"In sentence {index}, the word {word!r} ({code_points}) has no subword "
        f"in this model{cause}."
    )
