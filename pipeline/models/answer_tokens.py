"""Gives a model's answers the tokens that it generated.

Decoding an answer and tokenizing it again can give other tokens, whose states are not those that
the model had when it wrote.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from pipeline.corpora.stored import AnswerIds, Generated
from pipeline.models.card import ModelCard
from pipeline.models.settings import TEXT
from pipeline.models.tokenizing import Encoded
from pipeline.store.conversation import last_message_start


def has_written(card: ModelCard, prompt: Mapping[str, Any], generated: Generated) -> bool:
    """Tells whether this model, under these settings of the prompt, wrote the answers.

    The same model with random weights counts too, so that it is a control on the same tokens.
    """

    def comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {**settings, "template": settings["template"] or TEXT, "turns": None}

    is_same_model = generated.manifest.weights_sha256 in (card.weights_sha256, card.random_twin_of)
    return is_same_model and comparable(prompt) == comparable(generated.manifest.prompt)


def encode_answer(
    tokenizer: Tokenizer, text: str, ids: AnswerIds, closing: list[int], max_tokens: int
) -> Encoded:
    """Describes an answer as `Prompter` would describe a last message.

    Args:
        tokenizer: The model's.
        text: The conversation that ends in the answer.
        ids: Its tokens.
        closing: The tokens that follow an answer. Those that do not fit are left out.
        max_tokens: The model's longest input.
    """
    stream = DecodeStream(skip_special_tokens=False)
    # A token that holds only the first bytes of a character gives nothing yet.
    pieces = [stream.step(tokenizer, token) or "" for token in ids.answer]
    spans = list(pairwise(accumulate(map(len, pieces), initial=0)))
    shift = last_message_start(text)
    room = max_tokens - len(ids.prompt) - len(ids.answer)
    return Encoded(
        ids=ids.answer,
        offsets=[(shift + start, shift + end) for start, end in spans],
        around=[ids.prompt, [], closing[:room]],
        prompt="".join(pieces),
        prompt_offsets=spans,
    )
