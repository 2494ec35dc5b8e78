"""Tokenizing texts inside a template.

A *marker* is the spelling of a special token, such as `[SEP]`. In the template a marker is that
token, but in the user's text it stays ordinary characters.

Each prompt is built from pieces, and `text_in_prompt.py` then says which tokens are the text's.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tokenizers import AddedToken, Tokenizer

from pipeline.corpora.stored import Generated
from pipeline.errors import InputError
from pipeline.models.answer_tokens import encode_answer, has_written
from pipeline.models.card import ModelCard
from pipeline.models.chat import ChatTemplate
from pipeline.models.settings import PROMPT_KEYS, SECOND, TEXT, PromptSettings, TokenizeSettings
from pipeline.models.stored import Chat
from pipeline.models.text_in_prompt import Piece, join_pieces, separate_text
from pipeline.models.token_places import TokenPlaces, token_places
from pipeline.models.tokenizing import (
    Encoded,
    Frame,
    Span,
    Tokens,
    align,
    encode_without_template,
    fit_to_frame,
)
from pipeline.models.turns import chosen_turns
from pipeline.runtime.batches import batches
from pipeline.store.conversation import (
    TOOL_CALLS,
    TOOLS,
    Message,
    join_messages,
    message_starts,
    messages_of,
)

_PROMPTS_AT_ONCE = 256
_NEVER_MATCHES = "(?!)"
_STAND_IN = re.compile("\ufdd2(\\d+)\ufdd3")


class _StandIns(NamedTuple):
    """A tokenizer that reads markers as text, and has a stand-in token for each of them.

    Attributes:
        tokenizer: A copy of the model's.
        special_ids: By a stand-in's id, the id of the special token that it stands for.
    """

    tokenizer: Tokenizer
    special_ids: dict[int, int]


class Prompter:
    """Tokenizes one corpus for one model, with a template or without.

    Args:
        tokenizer: The model's.
        card: The model's.
        chat: The model's chat template, if it has one.
        settings: Whether to add a BOS token, and what to do with a text that is too long.
        prompt: The template that the user asks for.
        paired: Whether each text is a pair, whose halves are joined by a tab.
        conversations: Whether any text is a conversation.
        by_span: Whether words or targets are pooled. Those lie in the last message, whatever
            `prompt.turns` says.
        generated: If the texts are a model's answers, their tokens. That model reads those very
            tokens. Any other reads the texts, with each prompt in its own template.

    Attributes:
        template: The template that takes effect, or None.
        frame: The special tokens around each text. A template adds more, text by text.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        card: ModelCard,
        chat: Chat | None,
        settings: TokenizeSettings,
        prompt: PromptSettings,
        *,
        paired: bool = False,
        conversations: bool = False,
        by_span: bool = False,
        generated: Generated | None = None,
    ) -> None:
        if generated:
            conversations = generated.manifest.conversations
        template = prompt.template_for(conversations)
        check_template_fits(template, bool(chat), paired, conversations)
        if generated and template == "none":
            template = TEXT
        self.tokenizer = tokenizer
        self.settings = settings
        self.template = None if template == "none" else template
        self.system = prompt.system
        self.arguments = prompt.chat_template_kwargs or None
        self.turns = None if by_span else prompt.turns
        self._chat = ChatTemplate(chat, self.arguments or {}) if chat else None
        self._paired = paired
        self._causal = card.causal
        self._model_warnings = card.warnings
        self._max_tokens = card.max_tokens
        self._holds_answers = generated is not None
        self._own_answers = None
        if generated and not by_span and has_written(card, self.effective_settings, generated):
            self._own_answers = generated

        self._marker_ids = _marker_ids(tokenizer)
        self._marker = _marker_pattern(self._marker_ids)
        self._texts_with_markers = 0
        self._first_marker = ""

        # A template that opens with a marker has already said how a text starts.
        opens_with_marker = self._marker.match(template) is not None
        wants_bos = settings.bos and template not in ("chat", "raw") and not opens_with_marker
        self.frame = Frame.from_card(card, wants_bos)
        self._lacks_bos = wants_bos and card.causal and not self.frame.prefix
        if template == "chat" or (card.causal and opens_with_marker):
            self.frame = Frame(prefix=[], suffix=[], room=card.max_tokens)
        elif paired and not self.template:
            self.frame = self.frame.for_pairs(tokenizer)

    @property
    def effective_settings(self) -> dict[str, Any]:
        """The prompt's settings as they took effect, by their names in a manifest."""
        values = (self.template, self.system, self.arguments, self.turns)
        return dict(zip(PROMPT_KEYS, values, strict=True))

    def __call__(
        self, texts: Sequence[str], spans: Sequence[Sequence[Sequence[int]]] | None = None
    ) -> list[Tokens]:
        """Tokenizes texts. `spans` holds, for each text, the character range of each word."""
        return fit_to_frame(self._encode(texts), self.frame, self.settings, texts, spans)

    def whole_prompts(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns all the tokens that a model reads before it answers each text, however many.

        The list is empty for a text without any token.
        """
        return [self._whole_prompt(encoded) for encoded in self._encode(texts)]

    def whole_prompt_with_ranges(
        self, text: str, spans: Sequence[Span]
    ) -> tuple[list[int], list[Span]]:
        """Returns what `whole_prompts` does, and the range of it that has each span of the text."""
        (encoded,) = self._encode([text])
        before = len(self.frame.for_text(encoded.around).prefix)
        ranges = [(before + start, before + end) for start, end in align(encoded.offsets, spans)]
        return self._whole_prompt(encoded), ranges

    def _whole_prompt(self, encoded: Encoded) -> list[int]:
        frame = self.frame.for_text(encoded.around)
        return [*frame.prefix, *encoded.ids, *frame.suffix] if encoded.ids else []

    def token_places(self, texts: Sequence[str]) -> Iterator[TokenPlaces]:
        """Says for each text where its pooled tokens lie. A text may be of any length."""
        for text, encoded in zip(texts, self._encode(texts), strict=True):
            places = token_places(text, encoded, self.frame)
            pieces = [_STAND_IN.sub(self._marker_of, piece) for piece in places.pieces]
            yield places._replace(pieces=pieces)

    def _marker_of(self, stand_in: re.Match[str]) -> str:
        return str(self.tokenizer.id_to_token(int(stand_in[1])))

    def _encode(self, texts: Sequence[str]) -> Iterator[Encoded]:
        """Tokenizes texts, in the template if there is one."""
        if self._own_answers:
            return self._encode_own_answers(texts, self._own_answers)
        if self.template:
            return self._encode_in_template(texts)
        for text in texts:
            self._count_markers([text])
        return encode_without_template(self.tokenizer, self.frame, texts)

    def _encode_own_answers(self, texts: Sequence[str], answers: Generated) -> Iterator[Encoded]:
        """Gives each answer the tokens that were generated, and closes its turn as any other."""
        exchange = join_messages([Message("user", "Hello"), Message("assistant", "Hello")])
        (sample,) = self._encode_in_template([exchange])
        closing = self.frame.for_text(sample.around).suffix
        for text in texts:
            messages = messages_of(text)
            if chosen_turns(messages, self.turns) != [len(messages) - 1]:
                raise InputError("Answers are pooled over their own tokens, so unset `turns`.")
            yield encode_answer(self.tokenizer, text, answers.ids[text], closing, self._max_tokens)

    def remarks(self, pools: bool = True) -> list[str]:
        """Returns what a reader must know of the texts so far. `pools` is false for prompts."""
        remarks = list(self._model_warnings)
        if self._texts_with_markers:
            remarks.append(
                f"{self._texts_with_markers:,} texts hold the model's special markers, such as "
                f"{self._first_marker}, which were read as ordinary characters. If the texts are "
                "finished prompts, set `template: raw`; or give plain ones with `template: chat`."
            )
        marker = self._marker.search(self.system or "")
        if marker:
            remarks.append(f"The system prompt holds {marker[0]}, which was read as characters.")
        if self._chat:
            for omission, count in sorted(self._chat.left_out.items()):
                remarks.append(
                    f"In {count:,} conversations the model's chat template leaves out {omission}, "
                    "so the model does not see it."
                )
        if self._lacks_bos and pools:
            remarks.append(
                "The model has no BOS token, so none was added, and a text's first position may "
                "swamp its mean. Consider `pooling: last`."
            )
        return remarks

    def _count_markers(self, parts: Iterable[str]) -> None:
        """Counts a text, given in parts, if any of them holds a marker."""
        for part in parts:
            marker = self._marker.search(part)
            if marker:
                self._texts_with_markers += 1
                self._first_marker = self._first_marker or marker[0]
                return

    def _build_prompt(self, text: str) -> list[Piece]:
        """Puts a text into the template."""
        if self._holds_answers and self.template != "chat":
            prompt, answer = messages_of(text)
            pieces = [piece._replace(start=None) for piece in self._build_plain(prompt.content)]
            return [*pieces, Piece(answer.content, start=message_starts(text)[-1])]
        if self.template == "chat" and self._chat:
            messages = messages_of(text)
            self._refuse_markers_in_tools(messages)
            return self._chat.pieces(messages, message_starts(text), self.system, self.turns)
        return self._build_plain(text)

    def _build_plain(self, text: str) -> list[Piece]:
        """Puts a text into a template that is not a chat template."""
        if self.template == "raw":
            return [Piece(text, is_markup=True, start=0)]
        before, _, after = str(self.template).partition(TEXT)
        if SECOND not in after:
            return [
                Piece(before, is_markup=True),
                Piece(text, start=0),
                Piece(after, is_markup=True),
            ]
        between, _, after = after.partition(SECOND)
        first, _, second = text.partition("\t")
        return [
            Piece(before, is_markup=True),
            Piece(first, start=0),
            Piece(between, is_markup=True),
            Piece(second, start=len(first) + 1, part=1),
            Piece(after, is_markup=True),
        ]

    def _refuse_markers_in_tools(self, messages: Sequence[Message]) -> None:
        """Refuses a marker where the template writes the user's text among markers of its own."""
        for number, message in enumerate(messages, start=1):
            for name, text in message.fields:
                marker = self._marker.search(text) if name in (TOOL_CALLS, TOOLS) else None
                if marker:
                    raise InputError(
                        f"The `{name}` of message {number} hold {marker[0]}, which the model would "
                        f"read as its special token: {text[:60]!r}. Remove it."
                    )

    def _encode_in_template(self, texts: Sequence[str]) -> Iterator[Encoded]:
        """Builds and tokenizes the prompt of each text, a batch at a time."""
        for batch in batches(texts, len, _PROMPTS_AT_ONCE):
            prompts = [self._build_prompt(text) for text in batch]
            strings = [join_pieces(pieces) for pieces in prompts]
            # With this off, the tokenizer reads a marker as its special token.
            self.tokenizer.encode_special_tokens = False
            encodings = self.tokenizer.encode_batch(strings, add_special_tokens=False)
            for pieces, encoding in zip(prompts, encodings, strict=True):
                user_texts = [piece.text for piece in pieces if not piece.is_markup]
                self._count_markers(text for text in user_texts if text != self.system)
                if any(self._marker.search(text) for text in user_texts):
                    yield self._encode_with_stand_ins(pieces)
                else:
                    yield self._separate_text(pieces, encoding.ids, encoding.offsets)

    def _encode_with_stand_ins(self, pieces: list[Piece]) -> Encoded:
        """Tokenizes a prompt whose text holds markers, which must stay ordinary characters.

        The template's markers are replaced by stand-ins, whose ids are mapped back afterwards.
        """
        replaced = []
        for piece in pieces:
            if piece.is_markup:
                text = self._marker.sub(lambda m: _stand_in(self._marker_ids[m[0]]), piece.text)
                piece = piece._replace(text=text)
            replaced.append(piece)
        stand_ins = self._stand_ins
        encoding = stand_ins.tokenizer.encode(join_pieces(replaced), add_special_tokens=False)
        ids = [stand_ins.special_ids.get(token_id, token_id) for token_id in encoding.ids]
        return self._separate_text(replaced, ids, encoding.offsets)

    @cached_property
    def _stand_ins(self) -> _StandIns:
        """The tokenizer with stand-ins. It is copied only once a text needs it."""
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        stand_ins = []
        for token_id, token in tokenizer.get_added_tokens_decoder().items():
            if token.special:
                stand_in = AddedToken(
                    _stand_in(token_id), lstrip=token.lstrip, rstrip=token.rstrip, normalized=False
                )
                stand_ins.append(stand_in)
        tokenizer.add_tokens(stand_ins)
        tokenizer.encode_special_tokens = True
        vocabulary = tokenizer.get_vocab()
        marker_ids = self._marker_ids.values()
        special_ids = {vocabulary[_stand_in(token_id)]: token_id for token_id in marker_ids}
        return _StandIns(tokenizer, special_ids)

    def _separate_text(self, pieces: list[Piece], ids: list[int], offsets: list[Span]) -> Encoded:
        """Separates the text's tokens from those around it, and completes the frame."""
        encoded = separate_text(pieces, ids, offsets, self._paired)
        if encoded.around is None:
            return encoded
        before, joint, after = encoded.around
        prefix, suffix = self._missing_frame(pieces, ids)
        return encoded._replace(around=[prefix + before, joint, after + suffix])

    def _missing_frame(self, pieces: list[Piece], ids: list[int]) -> tuple[list[int], list[int]]:
        """Returns the frame's prefix and suffix, each empty if the prompt needs none."""
        if self._causal and self.template == "raw" and self._marker.match(pieces[0].text):
            # A finished prompt that opens with a marker is complete as it stands.
            return [], []
        prefix = self.frame.prefix
        if ids[: len(prefix)] == prefix:
            prefix = []
        suffix = self.frame.suffix
        if ids[len(ids) - len(suffix) :] == suffix:
            suffix = []
        return prefix, suffix


def _marker_ids(tokenizer: Tokenizer) -> dict[str, int]:
    """Maps the spelling of each special token to its id."""
    added_tokens = tokenizer.get_added_tokens_decoder()
    return {token.content: token_id for token_id, token in added_tokens.items() if token.special}


def _marker_pattern(markers: Iterable[str]) -> re.Pattern[str]:
    """Compiles a pattern that finds any marker. Of two that start alike, it takes the longer."""
    longest_first = sorted(markers, key=len, reverse=True)
    return re.compile("|".join(re.escape(marker) for marker in longest_first) or _NEVER_MATCHES)


def _stand_in(token_id: int) -> str:
    """Spells a special token's id between two characters that Unicode keeps out of all text."""
    return f"\ufdd2{token_id}\ufdd3"


def check_template_fits(
    template: str, has_chat_template: bool, paired: bool, conversations: bool
) -> None:
    """Refuses a template that does not suit the texts or the model."""
    if conversations and template != "chat":
        raise InputError("The texts are conversations, which need `template: chat`.")
    if template == "chat" and not has_chat_template:
        raise InputError(
            "This model has no chat template, so it takes no conversations or `template: chat`. "
            f"For plain texts, set its own `template` to none, or to a string that holds {TEXT}. "
            "A corpus reads prompts and their answers as plain texts with `prompt_as: text`."
        )
    if paired and template != "none" and SECOND not in template:
        raise InputError(f"Pairs of texts need a template that holds {TEXT} and {SECOND}, or none.")
    if not paired and SECOND in template:
        raise InputError(f"The template holds {SECOND}, and the texts are not pairs.")
