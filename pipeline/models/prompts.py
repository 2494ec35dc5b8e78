"""Texts inside a template. Its markers are special tokens, and the user's text stays text."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tokenizers import AddedToken, Encoding, Tokenizer

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.chat import ChatTemplate, Piece
from pipeline.models.settings import PROMPT_KEYS, SECOND, TEXT, PromptSettings, TokenizeSettings
from pipeline.models.stored import Chat
from pipeline.models.tokenizing import Encoded, Frame, Span, Tokens, align, fitted, plainly
from pipeline.runtime.batches import batches
from pipeline.store.conversation import Message, is_conversation, last_message_start, messages_of


class _Stretch(NamedTuple):
    """Characters `start` to `end` of a prompt, which lie at `origin` in the user's text."""

    origin: int
    start: int
    end: int


class Prompter:
    """Tokenizes one corpus for one model, with a template or without."""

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
    ) -> None:
        template = prompt.template_for(conversations)
        _check(template, chat, paired, conversations)
        self.tokenizer, self.settings, self.system = tokenizer, settings, prompt.system
        self.template = None if template == "none" else template
        self.arguments = prompt.chat_template_kwargs or None
        self._chat = ChatTemplate(chat, self.arguments or {}) if chat else None
        self._paired = paired
        added = tokenizer.get_added_tokens_decoder()
        self._specials = {token.content: at for at, token in added.items() if token.special}
        longest_first = sorted(self._specials, key=len, reverse=True)
        self._marker = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._marked, self._first_marker = 0, ""

        # A template that opens with a marker has said how a text starts.
        opens = template not in ("chat", "raw") and not self._marker.match(template)
        self.frame = Frame.of(card, settings.bos and opens)
        self._lacks_bos = settings.bos and opens and card.causal and not self.frame.prefix
        self._causal = card.causal
        self._model_warnings = card.warnings
        if template == "chat" or (card.causal and self._marker.match(template)):
            self.frame = Frame([], [], card.max_tokens)
        elif paired and not self.template:
            self.frame = self.frame.for_pairs(tokenizer)

    @property
    def used(self) -> dict[str, Any]:
        """The prompt's settings as they took effect, by their names in a manifest."""
        return dict(zip(PROMPT_KEYS, (self.template, self.system, self.arguments), strict=True))

    def __call__(
        self, texts: Sequence[str], spans: Sequence[Sequence[Sequence[int]]] | None = None
    ) -> list[Tokens]:
        encoded: Iterable[Encoded]
        if self.template:
            encoded = (row for batch in batches(texts, len, 256) for row in self._encode(batch))
        else:
            for text in texts:
                self._note_markers([text])
            encoded = plainly(self.tokenizer, self.frame, texts)
        return fitted(encoded, self.frame, self.settings, texts, spans)

    def remarks(self) -> list[str]:
        """What a reader of the results must know about the texts so far."""
        found = list(self._model_warnings)
        if self._marked:
            found.append(
                f"{self._marked:,} texts hold the model's special markers, such as "
                f"{self._first_marker}, which were read as ordinary characters. If the texts are "
                "finished prompts, set `template: raw`; or give plain ones with `template: chat`."
            )
        if marker := self._marker.search(self.system or ""):
            found.append(f"The system prompt holds {marker[0]}, which was read as characters.")
        if self._chat:
            for what, count in sorted(self._chat.left_out.items()):
                found.append(
                    f"In {count:,} conversations the model's chat template leaves out {what}, so "
                    "the model does not see it."
                )
        if self._lacks_bos:
            found.append(
                "The model has no BOS token, so `bos` adds nothing. A text's first position may "
                "then swamp its mean; consider the pooling `last`."
            )
        return found

    def _note_markers(self, parts: Iterable[str]) -> None:
        """Counts a text, given in parts, if any of them holds a marker."""
        match = next(filter(None, map(self._marker.search, parts)), None)
        if match:
            self._marked += 1
            self._first_marker = self._first_marker or match[0]

    def _pieces(self, text: str) -> list[Piece]:
        if self.template == "raw":
            return [Piece(text, is_markup=True, start=0)]
        if self.template == "chat" and self._chat:
            messages = messages_of(text) if is_conversation(text) else [Message("user", text)]
            return self._chat.pieces(messages, last_message_start(text), self.system)
        before, _, after = str(self.template).partition(TEXT)
        if SECOND not in after:
            return [Piece(before, True), Piece(text, start=0), Piece(after, True)]
        (between, _, after), (first, _, second) = after.partition(SECOND), text.partition("\t")
        pair = Piece(first, start=0), Piece(between, True), Piece(second, start=len(first) + 1)
        return [Piece(before, True), *pair, Piece(after, True)]

    def _encode(self, texts: list[str]) -> Iterator[Encoded]:
        """Each prompt as one string, since tokens may straddle the edges of its pieces."""
        prompts = [*map(self._pieces, texts)]
        self.tokenizer.encode_special_tokens = False
        whole = ["".join(piece.text for piece in pieces) for pieces in prompts]
        encodings = self.tokenizer.encode_batch(whole, add_special_tokens=False)
        for pieces, encoding in zip(prompts, encodings, strict=True):
            ids = encoding.ids
            plain = [piece.text for piece in pieces if not piece.is_markup]
            self._note_markers(text for text in plain if text != self.system)
            if any(map(self._marker.search, plain)):
                pieces, encoding, ids = self._with_stand_ins(pieces)
            yield self._cut(pieces, ids, encoding.offsets)

    def _with_stand_ins(self, pieces: list[Piece]) -> tuple[list[Piece], Encoding, list[int]]:
        """The template's markers under other names, so that those in the text can be text."""
        tokenizer, meanings = self._stand_ins
        rename = partial(self._marker.sub, lambda marker: _stand_in(self._specials[marker[0]]))
        pieces = [p._replace(text=rename(p.text)) if p.is_markup else p for p in pieces]
        prompt = "".join(piece.text for piece in pieces)
        encoding = tokenizer.encode(prompt, add_special_tokens=False)
        return pieces, encoding, [meanings.get(token, token) for token in encoding.ids]

    @cached_property
    def _stand_ins(self) -> tuple[Tokenizer, dict[int, int]]:
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        tokenizer.add_tokens(
            [
                AddedToken(_stand_in(at), lstrip=own.lstrip, rstrip=own.rstrip, normalized=False)
                for at, own in tokenizer.get_added_tokens_decoder().items()
                if own.special
            ]
        )
        tokenizer.encode_special_tokens = True
        ids = tokenizer.get_vocab()
        meanings = {ids[_stand_in(at)]: at for at in self._specials.values()}
        return tokenizer, meanings

    def _cut(self, pieces: list[Piece], ids: list[int], offsets: list[Span]) -> Encoded:
        """A token that holds any of the text is the text's. Offsets become places in that text."""
        bounds = pairwise([0, *accumulate(len(piece.text) for piece in pieces)])
        pooled = [
            _Stretch(piece.start, *characters)
            for piece, characters in zip(pieces, bounds, strict=True)
            if piece.start is not None
        ]
        # A pair has two texts. A message with tags has several pieces, which are one text.
        texts = [pooled[:1], pooled[1:]] if self._paired else [pooled]
        ranges = align(offsets, [(text[0].start, text[-1].end) for text in texts])
        (first, first_end), (second, last) = ranges[0], ranges[-1]
        if any(a == b for a, b in ranges):
            return Encoded([], [])
        # A token that holds some of both texts is the first's.
        second = max(second, first_end) if self._paired else last
        places: list[Span] = []
        for index in range(first, last):
            text = texts[index >= second]
            if first_end <= index < second:
                # The tokens between a pair's texts stand for the tab there.
                tab = _place_in_text(text, text[-1].end)
                places.append((tab, tab + 1))
            else:
                start, end = offsets[index]
                places.append((_place_in_text(text, start), _place_in_text(text, end)))
        is_whole = self._causal and self.template == "raw" and self._marker.match(pieces[0].text)
        frame = Frame([], [], 0) if is_whole else self.frame
        prefix = [] if ids[: len(frame.prefix)] == frame.prefix else frame.prefix
        suffix = [] if ids[len(ids) - len(frame.suffix) :] == frame.suffix else frame.suffix
        around = [prefix + ids[:first], ids[first_end:second], ids[last:] + suffix]
        return Encoded(ids[first:last], places, second - first if self._paired else None, around)


def _place_in_text(stretches: list[_Stretch], character: int) -> int:
    """From a place in the prompt. Markup counts as the end of the text before it."""
    latest = math.inf
    for stretch in reversed(stretches):
        if character >= stretch.start:
            # A marker's stand-in may be longer than the marker was.
            return int(min(stretch.origin + min(character, stretch.end) - stretch.start, latest))
        latest = stretch.origin
    return stretches[0].origin


def _stand_in(token: int) -> str:
    """Between two characters that Unicode keeps out of all text."""
    return f"\ufdd2{token}\ufdd3"


def _check(template: str, chat: Chat | None, paired: bool, conversations: bool) -> None:
    if conversations and template != "chat":
        raise InputError("The texts are conversations, which need `template: chat`.")
    if template == "chat" and not chat:
        raise InputError(
            "This model has no chat template, so it takes no conversations or `template: chat`. "
            f"For plain texts, set its own `template` to none, or to a string that holds {TEXT}."
        )
    if template != "none" and paired != (SECOND in template):
        raise InputError(
            f"Pairs of texts need a template that holds {TEXT} and {SECOND}, or none."
            if paired
            else f"The template holds {SECOND}, and the texts are not pairs."
        )
