"""Surprisal under every action of an intervention, cached by batch and by action.

So an interrupted run resumes, and a run with one more steering strength computes only that one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.reader import Reader
from pipeline.analyses.usage.compute.actions import Action
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.variants import Variant
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import counted
from pipeline.store.cache import Cache

# This is even, so that both sentences of a minimal pair fall in one batch.
_SENTENCES_PER_BATCH = 128
_Score = Callable[[Sequence[Sentence], Sequence[Variant]], list[NDArray]]


@dataclass
class CachedScorer:
    """Scores sentences under each action, and advances a progress bar."""

    reader: Reader
    actions: Sequence[Action]
    """The first leaves the model as it is."""
    cache: Cache
    bar: Any

    def by_token(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Return each sentence's surprisals, as (actions, tokens)."""
        return self._score(self.reader.by_token, sentences)

    def by_word(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Return each sentence's surprisals, as (actions, words)."""
        return self._score(self.reader.by_word, sentences)

    def _score(self, score: _Score, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Apply a method of the reader, a batch at a time."""
        scores = []
        for batch in batches(sentences, lambda _: 0, _SENTENCES_PER_BATCH):
            with counted(self.bar, len(batch)):
                scores += self._score_batch(score, batch)
        return scores

    def _score_batch(self, score: _Score, batch: Sequence[Sentence]) -> list[NDArray]:
        """Read each action's scores from the cache, and compute those that it lacks.

        An entry of the cache has the `bits` of all sentences in a row, and where each `ends`.
        """
        texts = [(sentence.text, sentence.spans) for sentence in batch]
        batch_cache = self.cache.under(score.__name__, texts)
        entries = [batch_cache.under(action.key) for action in self.actions]
        results = {}
        missing = []
        for index, entry in enumerate(entries):
            arrays = entry.read()
            if arrays:
                results[index] = arrays
            else:
                missing.append(index)

        self.cache.count("scored batches", True, len(results))
        if missing:
            self.cache.count("scored batches", False, len(missing))
            scores = score(batch, [self.actions[index].variant for index in missing])
            ends = np.cumsum([values.shape[1] for values in scores])
            for index, row in zip(missing, np.hstack(scores), strict=True):
                results[index] = {"bits": row, "ends": ends}
                entries[index].write(results[index])

        bits = np.stack([results[index]["bits"] for index in range(len(entries))])
        self._require_finite(bits)
        return np.split(bits, results[0]["ends"][:-1], axis=1)

    def _require_finite(self, bits: NDArray) -> None:
        """Refuse an action whose `bits` are not finite exactly where the unchanged model's are."""
        is_broken = (np.isfinite(bits) != np.isfinite(bits[0])).any(1)
        if is_broken.any():
            label = self.actions[is_broken.argmax()].label
            raise InputError(
                f"Under '{label.action}' at layer {label.layer}, the model gave values that "
                "are not finite."
            )
