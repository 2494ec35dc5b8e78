"""Texts inside a template. Its markers are special tokens, and the user's text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise

from tokenizers import AddedToken, Encoding, Tokenizer

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.chat import ChatTemplate, Piece
from pipeline.models.settings import SECOND, TEXT, PromptSettings, TokenizeSettings
from pipeline.models.stored import Chat
from pipeline.models.tokenizing import Encoded, Frame, Span, Tokens, align, fitted, plainly
from pipeline.runtime.batches import batches
from pipeline.store.conversation import Message, is_conversation, last_message_start, messages_of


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
        template = prompt.template or ("chat" if conversations or prompt.system else "none")
        _check(template, chat, paired, conversations)
        self.tokenizer, self.settings, self.system = tokenizer, settings, prompt.system
        self.template = None if template == "none" else template
        self._chat = ChatTemplate(chat) if chat else None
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

    def __call__(
        self, texts: Sequence[str], spans: Sequence[Sequence[Sequence[int]]] | None = None
    ) -> list[Tokens]:
        if self.template != "raw":
            for match in filter(None, map(self._marker.search, texts)):
                self._marked += 1
                self._first_marker = self._first_marker or match[0]
        encoded: Iterable[Encoded]
        if self.template:
            encoded = (row for batch in batches(texts, len, 256) for row in self._encode(batch))
        else:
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
        if self._lacks_bos:
            found.append(
                "The model has no BOS token, so `bos` adds nothing. A text's first position may "
                "then swamp its mean; consider the pooling `last`."
            )
        return found

    def _pieces(self, text: str) -> list[Piece]:
        if self.template == "raw":
            return [Piece(text, is_markup=True, start=0)]
        if self.template == "chat" and self._chat:
            messages = messages_of(text) if is_conversation(text) else [Message("user", text)]
            if self.system and messages[0].role != "system":
                messages.insert(0, Message("system", self.system))
            return self._chat.pieces(messages, last_message_start(text))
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
            if any(self._marker.search(piece.text) for piece in pieces if not piece.is_markup):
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
        own = [(p.start, *at) for p, at in zip(pieces, bounds, strict=True) if p.start is not None]
        ranges = align(offsets, [(start, end) for _, start, end in own])
        (first, first_end), (second, last) = ranges[0], ranges[-1]
        if any(a == b for a, b in ranges):
            return Encoded([], [])
        # A token that holds some of both texts is the first's.
        second = max(second, first_end) if len(own) > 1 else last
        places: list[Span] = []
        for at in range(first, last):
            origin, start, end = own[at >= second]
            a, b = max(offsets[at][0], start), min(offsets[at][1], end)
            if first_end <= at < second:
                # The tokens between a pair's texts stand for the tab there.
                a, b = end, end + 1
            places.append((origin + a - start, origin + b - start))
        is_whole = self._causal and self.template == "raw" and self._marker.match(pieces[0].text)
        frame = Frame([], [], 0) if is_whole else self.frame
        prefix = [] if ids[: len(frame.prefix)] == frame.prefix else frame.prefix
        suffix = [] if ids[len(ids) - len(frame.suffix) :] == frame.suffix else frame.suffix
        around = [prefix + ids[:first], ids[first_end:second], ids[last:] + suffix]
        return Encoded(ids[first:last], places, second - first if len(own) > 1 else None, around)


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
