"""Turns prompts into requests for a model, and refuses those that it cannot answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.prompts import Prompter
from pipeline.models.settings import Decoding, PromptSettings, TokenizeSettings
from pipeline.models.stored import Chat
from pipeline.models.writing import Request
from pipeline.store.conversation import is_conversation, messages_of

_UNUSED_CHAT_TEMPLATE = (
    "The model has a chat template, and reads these prompts without it, as texts to continue. To "
    "have it reply, set `template: chat`. If this is meant, set `template: none`."
)


class Requests(NamedTuple):
    """What a model is asked, with what a reader of its answers must know."""

    requests: list[Request]
    """A prompt's samples follow one another, and the prompts keep their order."""
    prompt_settings: dict[str, Any]
    """As they took effect."""
    warnings: list[str]


class Prompting(NamedTuple):
    """All that decides the tokens of one model's prompts."""

    card: ModelCard
    tokenizer: Tokenizer
    chat: Chat | None
    settings: PromptSettings
    bos: bool

    def requests(self, texts: Sequence[str], decoding: Decoding) -> Requests:
        """Asks for each prompt's samples. A prompt that repeats another gets further samples.

        Raises:
            InputError: If a prompt is answered already, has no tokens, or leaves too little room.
        """
        prompter = self.prompter(texts)
        requests = []
        repeats: Counter[tuple[int, ...]] = Counter()
        for index, prompt in enumerate(prompter.whole_prompts(texts)):
            self._require_room(describe_prompt(index, texts[index]), len(prompt), decoding)
            for _ in range(decoding.samples):
                sample = repeats[tuple(prompt)] if decoding.temperature else 0
                requests.append(Request(prompt, sample))
                repeats[tuple(prompt)] += 1
        return Requests(requests, prompter.effective_settings, self.remarks(prompter))

    def prompter(self, texts: Sequence[str]) -> Prompter:
        """Returns what tokenizes these prompts, and refuses one that is answered already."""
        for index, text in enumerate(texts):
            if messages_of(text)[-1].role == "assistant":
                raise InputError(
                    f"{describe_prompt(index, text)} is the assistant's message, so there is "
                    "nothing to answer. End the conversation with the user's."
                )
        return Prompter(
            self.tokenizer,
            # A token that closes a text would tell the model that nothing follows.
            replace(self.card, suffix=[]),
            self.chat,
            TokenizeSettings(bos=self.bos),
            self.settings.model_copy(update={"turns": None}),
            conversations=any(map(is_conversation, texts)),
        )

    def remarks(self, prompter: Prompter) -> list[str]:
        """Returns what a reader must know of the prompts that `prompter` has tokenized."""
        warnings = prompter.remarks(pools=False)
        if self.chat and not prompter.template and not self.settings.template:
            warnings.append(_UNUSED_CHAT_TEMPLATE)
        return warnings

    def _require_room(self, name: str, length: int, decoding: Decoding) -> None:
        if not length:
            raise InputError(f"{name} has no tokens in this model.")
        room = self.card.max_tokens - length
        if room >= decoding.max_new_tokens:
            return
        remedy = "Shorten it, or lower `max_new_tokens`" if room > 0 else "Shorten it"
        raise InputError(
            f"{name} has {length:,} tokens, and the model's context is {self.card.max_tokens:,}. "
            f"That leaves no room for {decoding.max_new_tokens:,} new ones. {remedy}."
        )


def describe_prompt(index: int, text: str) -> str:
    """Names a prompt for a message, by its place from 0 and the start of its last message."""
    return f"Prompt {index} ({messages_of(text)[-1].content[:60]!r})"
