"""Defines `Sentence`, which is what the reader of every format yields.

A sentence is a text, its words with their characters, and whatever the file says about them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pipeline.store.conversation import last_message_start

Span = tuple[int, int]
"""The first character of a range, and the one after its last."""
PairInfo = tuple[str, str, str]
"""A minimal pair's paradigm, its number within that, and its phenomenon.

It is a plain tuple because sentences are spooled with `marshal`, which takes only built-in types.
"""
TREEBANK_COLUMNS = ("lemma", "upos", "xpos", "feats", "deprel", "misc")
PAIR_SEPARATOR = "\t"
"""It stands between the two texts of a pair wherever they are stored as one."""
_WORD = re.compile(r"\S+")


def join_pair(first: str, second: str) -> str:
    """Joins the texts of a pair. A separator within either becomes a space, so offsets hold."""
    first = first.replace(PAIR_SEPARATOR, " ")
    second = second.replace(PAIR_SEPARATOR, " ")
    return first + PAIR_SEPARATOR + second


@dataclass(slots=True)
class Sentence:
    """A text of a corpus, with its words and annotations.

    Attributes:
        text: A sentence, a longer text or a whole conversation.
        words: For a conversation, those of its last message.
        spans: Each word's characters in `text`. French `de` and `le` share the span of `du`.
        split: "train", "dev" or "test", if the file says.
        document: What groups it with the sentences that must stay in the same split.
        labels: By name, the labels of the whole sentence or of its targets.
        columns: By name, one value a word: those of `TREEBANK_COLUMNS`, or the user's own.
        heads: Dependency heads, counted from 1, with 0 for the root.
        tree: Its constituency tree, in brackets.
        fused: The indices of the words that continue the previous word's surface token.
        second: Its partner in a pair of texts.
        targets: The characters of `whole_text` that its labels are about: none, one range or two.
        pair: Its minimal pair. It is not stored.
        is_running_text: Whether the file gave no words, so that the text was split at spaces. It
            is not stored.
        unused_cells: While a table is read, the cells that may yet group its rows.
        cells: In a table of prompts, all of its row by the names of the columns. It is not stored.
    """

    text: str
    words: list[str]
    spans: list[Span]
    split: str | None = None
    document: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    columns: dict[str, list[str | None]] = field(default_factory=dict)
    heads: list[int] | None = None
    tree: str | None = None
    fused: list[int] = field(default_factory=list)
    second: str | None = None
    targets: list[Span] = field(default_factory=list)
    pair: PairInfo | None = None
    is_running_text: bool = field(default=False, compare=False, repr=False)
    unused_cells: dict[str, str] | None = field(default=None, compare=False, repr=False)
    cells: dict[str, Any] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_text(cls, text: str, **fields: Any) -> Self:
        """Splits a text into words at spaces. Of a conversation, it splits the last message."""
        matches = list(_WORD.finditer(text, last_message_start(text)))
        words = [match.group() for match in matches]
        spans = [match.span() for match in matches]
        return cls(text, words, spans, is_running_text=True, **fields)

    @classmethod
    def from_words(cls, words: Sequence[str], before: str = "", **fields: Any) -> Self:
        """Joins words into a text, with a space between any two.

        Args:
            words: They are kept as they are, even if they hold spaces.
            before: For a conversation, its text up to the last message, which these words make.
            **fields: Any other attributes.
        """
        spans = []
        start = len(before)
        for word in words:
            spans.append((start, start + len(word)))
            start += len(word) + 1
        return cls(before + " ".join(words), list(words), spans, **fields)

    @property
    def whole_text(self) -> str:
        """The text, joined with its partner if it has one."""
        return self.text if self.second is None else join_pair(self.text, self.second)

    def fields(self) -> list[Any]:
        """Returns the positional arguments that make this sentence again."""
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def tokens(self) -> list[str]:
        """Returns the surface tokens, of which `don't` and `du` are one each."""
        return [token for token in self.token_slots() if token]

    def token_slots(self) -> list[str]:
        """Returns for each word its surface token, or "" where it continues the previous one."""
        slots = list(self.words)
        first_word = 0
        for index in self.fused:
            if index - 1 not in self.fused:
                first_word = index - 1
            start = self.spans[first_word][0]
            end = self.spans[index][1]
            slots[first_word] = self.text[start:end]
            slots[index] = ""
        return slots

    def is_whole_token(self, index: int) -> bool:
        """Tells whether a word shares its surface token with no other word."""
        return index not in self.fused and index + 1 not in self.fused

    def column(self, name: str) -> list[str | None]:
        """Returns a column's value for each word. All are None if the sentence lacks it."""
        return self.columns.get(name) or [None] * len(self.words)

    def feature(self, name: str, index: int, column: str = "feats") -> str | None:
        """Returns a word's value for one key of a column like `Case=Nom|Number=Sing`."""
        cell = self.column(column)[index] or ""
        for entry in cell.split("|"):
            key, _, value = entry.partition("=")
            if key == name:
                return value
        return None

    def is_punctuation(self, index: int) -> bool:
        """Tells whether a word is tagged PUNCT or, without a tag, has no letter or digit."""
        upos = self.column("upos")[index]
        if upos:
            return upos == "PUNCT"
        return not any(character.isalnum() for character in self.words[index])
