"""Vectors for sentences and words given in memory."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint, backend_of
from pipeline.models.settings import TokenizeSettings
from pipeline.models.tokenizing import Frame, tokenize
from pipeline.notebook.arguments import listed, text_of, words_of
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.extraction import Extractor


class Embedder:
    def __init__(
        self,
        model: str | os.PathLike[str],
        revision: str | None,
        trust_remote_code: bool,
        device: str,
        bos: bool,
        too_long: str,
    ) -> None:
        if too_long == "drop":
            raise InputError("too_long: dropping would shift the rows. Use refuse or window.")
        self.settings = TokenizeSettings.parse({"bos": bos, "too_long": too_long})
        runtime = RuntimeSettings.parse({"device": device})
        checkpoint = Checkpoint.find(os.fspath(model), revision, trust_remote_code)
        self.tokenizer = backend_of(checkpoint.tokenizer)
        loaded = LanguageModel.load(checkpoint, runtime)
        self.card, self.frame = loaded.card, Frame.of(loaded.card, bos)
        self.extract = Extractor(loaded)

    def sentences(self, sentences: Any, pooling: str) -> NDArray[np.float32]:
        pooling = self.card.resolve_pooling(pooling)
        texts = [
            text_of(sentence, at) for at, sentence in enumerate(listed(sentences, "sentences"))
        ]
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        tokens = tokenize(self.tokenizer, self.frame, self.settings, list(row_of))
        for text, (ids, _) in zip(row_of, tokens, strict=True):
            if not ids:
                raise InputError(
                    f"Sentence {texts.index(text)}, {text!a}, has no tokens in this model."
                )
        vectors = self.extract(tokens, self.frame, [pooling])[pooling]
        return (
            vectors if len(row_of) == len(texts) else vectors[:, [row_of[text] for text in texts]]
        )

    def words(self, sentences: Any, subword: str) -> NDArray[np.float32]:
        if subword not in ("mean", "first", "last"):
            raise InputError(f"subword must be mean, first or last, and is {subword!r}.")
        joined = [
            Sentence.from_words(words_of(s, at))
            for at, s in enumerate(listed(sentences, "sentences"))
        ]
        texts, spans = [s.text for s in joined], [s.spans for s in joined]
        tokens = tokenize(self.tokenizer, self.frame, self.settings, texts, spans)
        for index, (sentence, (_, ranges)) in enumerate(zip(joined, tokens, strict=True)):
            for word, (start, end) in zip(sentence.words, ranges or (), strict=True):
                if start == end:
                    codes = " ".join(f"U+{ord(character):04X}" for character in word)
                    raise InputError(
                        f"In sentence {index}, the word {word!r} ({codes}) has no subword "
                        "in this model."
                    )
        return self.extract(tokens, self.frame, [subword])[subword]
