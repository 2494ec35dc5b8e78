"""Vectors for sentences and words given in memory."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from tokenizers import Tokenizer

from pipeline.corpora.sentence import Sentence, Span, joined
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, backend_of, weights_digest
from pipeline.models.settings import TokenizeSettings
from pipeline.models.token_table import Counts
from pipeline.models.tokenizing import Frame, Tokens, tokenize, unknown_id
from pipeline.notebook.arguments import listed, text_of, words_of
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.stored import Origin


class Embedder:
    def __init__(
        self, model: LanguageModel, tokenizer: Tokenizer, settings: TokenizeSettings
    ) -> None:
        self.card, self.tokenizer, self.settings = model.card, tokenizer, settings
        self.frame, self.extract = Frame.of(model.card, settings.bos), Extractor(model)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        revision: str | None,
        trust_remote_code: bool,
        device: str,
        bos: bool,
        too_long: str,
    ) -> Self:
        if too_long == "drop":
            raise InputError("too_long: dropping would shift the rows. Use refuse or window.")
        settings = TokenizeSettings.parse({"bos": bos, "too_long": too_long})
        runtime = RuntimeSettings.parse({"device": device})
        checkpoint = Checkpoint.find(os.fspath(model), revision, trust_remote_code)
        tokenizer = backend_of(checkpoint.tokenizer)
        loaded = LanguageModel.load(checkpoint, runtime)
        if checkpoint.revision:
            known = {"hub_id": checkpoint.location, "revision": checkpoint.revision}
        else:
            known = {"weights_sha256": weights_digest(loaded.network)}
        loaded.card = replace(loaded.card, **known)  # type: ignore[arg-type]
        return cls(loaded, tokenizer, settings)

    def sentences(self, sentences: Any, pooling: str, second: Any = None) -> Embedded:
        pooling = self.card.resolve_pooling(pooling)
        texts = _texts(sentences, "sentences")
        if paired := second is not None:
            if len(partners := _texts(second, "second")) != len(texts):
                raise InputError(f"There are {len(texts)} sentences and {len(partners)} partners.")
            texts = list(map(joined, texts, partners))
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        tokens, frame = self._tokens(list(row_of), None, paired)
        for text, own in zip(row_of, tokens, strict=True):
            if not own.ids:
                raise InputError(
                    f"Sentence {texts.index(text)}, {text!a}, has no tokens in this model."
                )
        vectors = self.extract(tokens, frame, [pooling])[pooling]
        if len(row_of) < len(texts):
            vectors = vectors[:, [row_of[text] for text in texts]]
        return Embedded.of(vectors, self._origin("sentence", pooling, paired))

    def words(self, sentences: Any, subword: str) -> Embedded:
        if subword not in ("mean", "first", "last"):
            raise InputError(f"subword must be mean, first or last, and is {subword!r}.")
        given = [
            Sentence.from_words(words_of(s, at))
            for at, s in enumerate(listed(sentences, "sentences"))
        ]
        return self.spans([s.text for s in given], [s.spans for s in given], subword)

    def spans(
        self, texts: list[str], spans: Sequence[Sequence[Span]], pooling: str, paired: bool = False
    ) -> Embedded:
        """A row for each range of characters of each text."""
        tokens, frame = self._tokens(texts, spans, paired)
        for index, (text, own) in enumerate(zip(texts, tokens, strict=True)):
            for span, (start, end) in zip(spans[index], own.words or (), strict=True):
                if start == end:
                    word = text[slice(*span)]
                    codes = " ".join(f"U+{ord(character):04X}" for character in word)
                    raise InputError(
                        f"In sentence {index}, the word {word!r} ({codes}) has no subword "
                        "in this model."
                    )
        vectors = self.extract(tokens, frame, [pooling])[pooling]
        return Embedded.of(vectors, self._origin("word", pooling, paired))

    def _tokens(
        self, texts: list[str], spans: Sequence[Sequence[Span]] | None, paired: bool
    ) -> tuple[list[Tokens], Frame]:
        frame = self.frame.for_pairs(self.tokenizer) if paired else self.frame
        tokens = tokenize(self.tokenizer, frame, self.settings, texts, spans)
        counts, unknown = Counts(), unknown_id(self.tokenizer)
        for own in tokens:
            counts.add(own, frame, unknown)
        for message in counts.unknown_share():
            warnings.warn(message, stacklevel=4)
        return tokens, frame

    def _origin(self, unit: str, pooling: str, paired: bool) -> Origin:
        return Origin.of(self.card, unit, pooling, self.frame.prefix != self.card.prefix, paired)


def _texts(given: Any, name: str) -> list[str]:
    return [text_of(sentence, at) for at, sentence in enumerate(listed(given, name))]
