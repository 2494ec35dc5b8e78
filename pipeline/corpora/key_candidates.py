"""Proposes keys that might group the rows of a table. `shared_keys.py` says why.

A key may be an unused column, the prompt that a text answers, the word that fills a
template's slot, or a text's words in any order.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.column_names import PROMPT_COLUMN, names_an_entity
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED_PREFIX
from pipeline.store.conversation import is_conversation, messages_of

MIN_GROUPS = 10
"""A key with fewer values is a topic or a condition."""
WORD = re.compile(r"\w+")

# Texts come from a template if this many of the first all open with this many words in common.
_TEMPLATE_ROWS = 200
_MIN_TEMPLATE_WORDS = 2


class Key(NamedTuple):
    """A way to give each row a value, so that rows with the same value make a group.

    Attributes:
        description: It completes the phrase "Rows that share".
        value_of: Gives a row's value, which is "" where it has none.
        column: The name of the column that holds the values, if one does.
        is_trusted: Whether it is known to join related rows, so the texts need not show that.
        is_last_resort: Whether any other key that fits comes first.
        is_prompt: Whether it keeps together the rows that share a prompt, however few they are.
    """

    description: str
    value_of: Callable[[Sentence], str]
    column: str | None = None
    is_trusted: bool = False
    is_last_resort: bool = False
    is_prompt: bool = False


def propose_keys(rows: Sequence[Sentence]) -> list[Key]:
    """Returns the keys worth trying on a table with these first rows. Without labels, none is."""
    if not any(row.labels or row.columns for row in rows):
        return []

    keys = _prompt_keys(rows[0])
    if rows[0].pair:
        # Each pair is a group already, which only a shared prompt may enlarge.
        return keys
    for name in rows[0].unused_cells or ():
        if name == PROMPT_COLUMN:
            continue
        key = _key_from_column(name)
        values = [value for value in map(key.value_of, rows) if value]
        # Numbers that are not ids are measurements, which rows share only by chance.
        if key.is_trusted or not holds_numbers(values):
            keys.append(key)

    if is_conversation(rows[0].text):
        return keys

    opening = _common_opening(rows[:_TEMPLATE_ROWS])
    if len(opening) >= _MIN_TEMPLATE_WORDS:
        keys.append(_key_from_template(opening))

    # "A is larger than B" and "B is larger than A" look alike to a layer that ignores order.
    texts = {row.text for row in rows}
    bags_of_words = {_sorted_words(row) for row in rows}
    if len(texts) - len(bags_of_words) >= MIN_GROUPS:
        description = "their words, in any order,"
        keys.append(Key(description, _sorted_words, is_trusted=True, is_last_resort=True))
    return keys


def _prompt_keys(first_row: Sentence) -> list[Key]:
    """Makes keys of what the texts answer, from the one that links the most rows to the least.

    One question may be asked under several system prompts, and a conversation may recur with more
    turns. But many conversations may also open alike, and only differ later.
    """
    if is_conversation(first_row.text):
        return [
            Key("the user's first message", _first_question, is_trusted=True, is_prompt=True),
            Key("all messages before the last", _question, is_trusted=True, is_prompt=True),
        ]
    if PROMPT_COLUMN in (first_row.unused_cells or ()):
        value_of = _key_from_column(PROMPT_COLUMN).value_of
        return [Key("a prompt", value_of, is_trusted=True, is_prompt=True)]
    return []


def _key_from_column(name: str) -> Key:
    """Makes a key of an unused column. It is trusted if it is named like `author` or `item_id`."""

    def value_of(sentence: Sentence) -> str:
        return (sentence.unused_cells or {}).get(name, "")

    description = f"a value of '{name}'"
    if re.fullmatch(rf"{NUMBERED_PREFIX}\d+", name):
        description = f"a value of column {name.removeprefix(NUMBERED_PREFIX)}"
    return Key(description, value_of, column=name, is_trusted=names_an_entity(name))


def _key_from_template(opening: list[str]) -> Key:
    """Makes a key of the word that fills X in a template such as "The city of X is in Y"."""
    slot = len(opening)

    def value_of(sentence: Sentence) -> str:
        words = sentence.text.split()
        if len(words) > slot and words[:slot] == opening:
            return words[slot]
        return ""

    return Key("the word after the texts' common opening", value_of)


def _common_opening(rows: Sequence[Sentence]) -> list[str]:
    """Returns the words with which all of the texts start."""
    words_by_row = [row.text.split() for row in rows]
    opening = []
    for words in zip(*words_by_row, strict=False):
        if len(set(words)) > 1:
            break
        opening.append(words[0])
    return opening


def _sorted_words(sentence: Sentence) -> str:
    return " ".join(sorted(WORD.findall(sentence.text.casefold())))


def _first_question(sentence: Sentence) -> str:
    """Returns the user's first message, or "" if the user says nothing."""
    for message in messages_of(sentence.text):
        if message.role == "user":
            return message.content.strip()
    return ""


def _question(sentence: Sentence) -> str:
    """Returns what the assistant answers, or "" unless a conversation ends with its answer."""
    *earlier, last = messages_of(sentence.text)
    was_asked = any(message.role == "user" for message in earlier)
    if last.role != "assistant" or not was_asked:
        return ""
    return "\n".join(message.content for message in earlier)
