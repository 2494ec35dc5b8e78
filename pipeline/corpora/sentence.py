"""A sentence as every reader gives it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pipeline.store.conversation import last_message_start

Span = tuple[int, int]
TREEBANK_COLUMNS = ("lemma", "upos", "xpos", "feats", "deprel", "misc")
# Between the two texts of a pair, wherever they travel as one.
PAIR_SEPARATOR = "\t"
_WORD = re.compile(r"\S+")


def joined(first: str, second: str) -> str:
    return PAIR_SEPARATOR.join(text.replace(PAIR_SEPARATOR, " ") for text in (first, second))


@dataclass(slots=True)
class Sentence:
    text: str
    words: list[str]
    spans: list[Span]
    """Each word's characters in `text`. French `de` and `le` share the span of `du`."""
    split: str | None = None
    document: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    columns: dict[str, list[str | None]] = field(default_factory=dict)
    """One value a word: `upos`, `xpos`, `feats`, `deprel`, `misc`, or the user's own."""
    heads: list[int] | None = None
    """Dependency heads, counted from 1, with 0 for the root."""
    tree: str | None = None
    fused: list[int] = field(default_factory=list)
    """Words that continue the previous word's surface token."""
    second: str | None = None
    """Its partner in a pair."""
    targets: list[Span] = field(default_factory=list)
    """The characters of `whole_text` that its labels are about: none, one range or two."""
    pair: tuple[str, str, str] | None = None
    """The paradigm, number and phenomenon of its minimal pair. It is not stored."""
    is_running_text: bool = field(default=False, compare=False, repr=False)
    """Whether the file gave no words, so that the text was split at spaces. It is not stored."""
    unused_cells: dict[str, str] | None = field(default=None, compare=False, repr=False)
    """While a table without documents is read, the cells that may group its rows."""

    @classmethod
    def from_text(cls, text: str, **fields: Any) -> Self:
        """The words of a conversation are those of its last message."""
        matches = list(_WORD.finditer(text, last_message_start(text)))
        words, spans = [m.group() for m in matches], [m.span() for m in matches]
        return cls(text, words, spans, is_running_text=True, **fields)

    @classmethod
    def from_words(cls, words: Sequence[str], before: str = "", **fields: Any) -> Self:
        """`before` is the text of a conversation, up to the last message that these words make."""
        spans, start = [], len(before)
        for word in words:
            spans.append((start, start + len(word)))
            start += len(word) + 1
        return cls(before + " ".join(words), list(words), spans, **fields)

    @property
    def whole_text(self) -> str:
        return self.text if self.second is None else joined(self.text, self.second)

    def fields(self) -> list[Any]:
        """The arguments that make this sentence again."""
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def tokens(self) -> list[str]:
        """The surface tokens: `don't` and `du` are one each."""
        return [token for token in self.token_slots() if token]

    def token_slots(self) -> list[str]:
        """One string a word: its surface token, or "" where it continues the previous one."""
        slots, first = list(self.words), 0
        for index in self.fused:
            if index - 1 not in self.fused:
                first = index - 1
            slots[first] = self.text[self.spans[first][0] : self.spans[index][1]]
            slots[index] = ""
        return slots

    def is_whole_token(self, index: int) -> bool:
        return index not in self.fused and index + 1 not in self.fused

    def column(self, name: str) -> list[str | None]:
        return self.columns.get(name) or [None] * len(self.words)

    def feature(self, name: str, index: int, column: str = "feats") -> str | None:
        """One value of a `Key=Value|Key=Value` column."""
        for pair in (self.column(column)[index] or "").split("|"):
            key, _, value = pair.partition("=")
            if key == name:
                return value
        return None

    def is_punctuation(self, index: int) -> bool:
        upos = self.column("upos")[index]
        if upos:
            return upos == "PUNCT"
        return not any(character.isalnum() for character in self.words[index])
