"""Reads cells that hold a conversation.

Such a cell is a list of messages, or the text that JSON, Python or NumPy prints for that list.
"""

import ast
import json
import re
import warnings
from typing import Any

from pipeline.corpora.message_forms import conversation_text, is_message
from pipeline.errors import InputError
from pipeline.store.conversation import FIELDS

_FIRST_KEYS = "|".join(["role", "from", "content", "value", "parts", "function_call", *FIELDS])
_START_OF_MESSAGES = re.compile(rf"""\[\s*\{{\s*["']({_FIRST_KEYS})["']\s*:""")
_ROLE_KEY = re.compile(r"""["'](role|from)["']\s*:""")
# NumPy puts a line break and no comma between items. This cannot match inside a printed string,
# where a line break is escaped.
_MISSING_COMMA = re.compile(r"\}\n\s*\{")


def holds_messages(cell: Any) -> bool:
    """Tells from its start whether a cell is a list of messages, printed or not."""
    if isinstance(cell, str):
        if not cell.startswith("["):
            return False
        return bool(_START_OF_MESSAGES.match(cell) and _ROLE_KEY.search(cell))
    return isinstance(cell, list) and bool(cell) and is_message(cell[0])


def as_conversation(cell: Any) -> str:
    """Returns a cell's messages as the one text in which a conversation is stored."""
    return conversation_text(parse_items(cell))


def parse_items(cell: Any) -> Any:
    """Parses a printed list of objects as JSON, or else as Python. A real list stays as it is."""
    if not isinstance(cell, str):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    with_commas = _MISSING_COMMA.sub("}, {", cell)
    try:
        # Python warns of each backslash that starts no known escape.
        with warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(with_commas))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError("it is not a whole list of messages. Was the cell cut short?") from None


def as_message_list(cell: Any) -> Any:
    """Returns a cell that holds messages, or just one, as a list. Any other cell gives None."""
    if isinstance(cell, str):
        cell = cell.strip()
        if cell.startswith("{"):
            cell = f"[{cell}]"
    elif is_message(cell):
        cell = [cell]
    elif isinstance(cell, list) and all(map(_is_exchange, cell)):
        turns = (turn for pair in cell for turn in zip(("user", "assistant"), pair, strict=True))
        cell = [{"role": role, "content": content} for role, content in turns]
    return cell if holds_messages(cell) else None


def _is_exchange(item: Any) -> bool:
    """Tells whether an item is a question with its answer, as in the `history` beside Alpaca's."""
    return isinstance(item, list) and [type(part) for part in item] == [str, str]
