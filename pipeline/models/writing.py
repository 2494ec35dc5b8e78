"""The choice of each token of a batch's answers, and the record of what was chosen.

transformers' `generate` calls `Writing` twice a step: as a logits processor, and as a stopping
criterion. It always takes the highest score, so sampling adds Gumbel noise to the logits. Each
answer has noise of its own, and so does not depend on the others in its batch.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from pipeline.models.settings import Decoding
from pipeline.runtime.progress import advance_work

# A step's noise is a stretch of one table, from one of this many places. That is faster than
# drawing it, and is the same on every device.
_NOISE_PLACES = 2**22


class Request(NamedTuple):
    """One answer that is asked for."""

    prompt: list[int]
    sample: int = 0


class Answer(NamedTuple):
    """What a model wrote after a prompt. The token or string that ended it is no part of it."""

    text: str
    ids: list[int]
    logprobs: list[float]
    """The natural logarithm of each token's probability, at a temperature of 1."""
    cut_off: bool
    """Whether it had not ended after `max_new_tokens`."""
    end_id: int | None = None
    end_logprob: float | None = None
    """These two are of the token at which it ended, unless it was cut off."""


class NotFinite(Exception):
    """The model gave NaN or infinity."""


class Writing:
    """The answers of one batch, while they are written.

    Args:
        requests: One for each row of the batch.
        decoding: How tokens are chosen.
        tokenizer: The model's, from transformers.
        end_ids: The tokens with which the model ends an answer.
        pauses: Whether `generate` is to return once a quarter of its rows have ended, so that they
            can be dropped.

    Attributes:
        rows: For each row that `generate` runs, the index of its request.
        steps: How many tokens have been chosen for each of those rows.
        answers: By the index of a request, its finished answer.
        logits: Those of the latest step, as (rows, vocabulary).
    """

    def __init__(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        tokenizer: Any,
        end_ids: Collection[int],
        pauses: bool,
    ) -> None:
        self.rows = list(range(len(requests)))
        self.steps = 0
        self.answers: dict[int, Answer] = {}
        self.logits = torch.empty(0)
        self._decoding = decoding
        self._tokenizer = tokenizer
        self._end_ids = end_ids
        self._pauses = pauses
        self._ids: list[list[int]] = [[] for _ in requests]
        self._logprobs: list[list[float]] = [[] for _ in requests]
        self._randoms = []
        for request in requests if decoding.temperature else ():
            seed = [decoding.seed, request.sample, len(request.prompt), *request.prompt]
            self._randoms.append(np.random.default_rng(seed))

    def choose(self, input_ids: Tensor, logits: Tensor) -> Tensor:
        """Return scores (rows, vocabulary) whose highest is that of each row's next token."""
        self.logits = logits
        if not self._decoding.temperature:
            return logits
        scores = (logits - logits.amax(1, keepdim=True)) / self._decoding.temperature
        if self._decoding.top_p < 1:
            scores = TopPLogitsWarper(self._decoding.top_p)(input_ids, scores)
        places = [int(self._randoms[index].integers(_NOISE_PLACES)) for index in self.rows]
        noise = _gumbel_noise(self._decoding.seed, logits.shape[1], logits.device)
        return scores + noise[places]

    def record(self, input_ids: Tensor, scores: Any, **options: Any) -> Tensor:
        """Note each row's new token. Return for every row whether `generate` is to return now."""
        tokens = input_ids[:, -1]
        logprobs = self.logits.log_softmax(1).gather(1, tokens[:, None])[:, 0]
        self.steps += 1
        advance_work(1, self._decoding.max_new_tokens)
        for index, token, logprob in zip(
            self.rows, tokens.tolist(), logprobs.tolist(), strict=True
        ):
            if index not in self.answers:
                self._add_token(index, token, logprob)
        open_count = len(self.open_rows())
        returns = not open_count or (self._pauses and 4 * open_count <= 3 * len(self.rows))
        return torch.full_like(tokens, returns, dtype=torch.bool)

    def open_rows(self) -> list[int]:
        """List the rows whose answers have not ended."""
        return [row for row, index in enumerate(self.rows) if index not in self.answers]

    def _add_token(self, index: int, token: int, logprob: float) -> None:
        """Add a token to one answer, and finish the answer if it ends here."""
        if not np.isfinite(logprob):
            raise NotFinite
        ids = self._ids[index]
        logprobs = self._logprobs[index]
        if token in self._end_ids:
            self.answers[index] = Answer(self._text(ids), ids, logprobs, False, token, logprob)
            return
        ids.append(token)
        logprobs.append(logprob)
        stopped = self._before_stop_string(ids, logprobs) if self._decoding.stop else None
        if stopped:
            self.answers[index] = stopped
        elif len(ids) == self._decoding.max_new_tokens:
            self.answers[index] = Answer(self._text(ids), ids, logprobs, cut_off=True)

    def _before_stop_string(self, ids: list[int], logprobs: list[float]) -> Answer | None:
        """Return the answer up to a stop string, if it holds one after its leading white space."""
        text = self._text(ids)
        start = len(text) - len(text.lstrip())
        places = [text.find(stop, start) for stop in self._decoding.stop]
        end = min((place for place in places if place >= 0), default=None)
        if end is None:
            return None
        # A token that holds any character of the answer is the answer's.
        count = len(ids)
        while count and len(self._text(ids[: count - 1])) >= end:
            count -= 1
        last = min(count, len(ids) - 1)
        return Answer(text[:end], ids[:count], logprobs[:count], False, ids[last], logprobs[last])

    def _text(self, ids: list[int]) -> str:
        text: str = self._tokenizer.decode(ids, skip_special_tokens=True)
        return text


@lru_cache(maxsize=1)
def _gumbel_noise(seed: int, vocabulary: int, device: torch.device) -> Tensor:
    """Draw a table of noise, and return a view of its stretches, as (places, vocabulary)."""
    table = np.random.default_rng(seed).gumbel(size=_NOISE_PLACES + vocabulary)
    return torch.from_numpy(table).float().to(device).unfold(0, vocabulary, 1)
