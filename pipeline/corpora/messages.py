"""Cells that hold a conversation: a list of messages, as it is or as JSON or Python prints it."""

import ast
import json
import re
import warnings
from typing import Any

from pipeline.errors import InputError
from pipeline.store.conversation import conversation_text, is_message

_PRINTED = re.compile(r"""\[\s*\{\s*["'](role|from|content|value)["']\s*:""")
_NAMES_A_ROLE = re.compile(r"""["'](role|from)["']\s*:""")
# NumPy puts a line break and no comma between items. No printed string holds a bare one.
_NO_COMMA = re.compile(r"\}\n\s*\{")


def holds_messages(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.startswith("[") and bool(_PRINTED.match(cell) and _NAMES_A_ROLE.search(cell))
    return isinstance(cell, list) and bool(cell) and is_message(cell[0])


def as_conversation(cell: Any) -> str:
    return conversation_text(_parsed(cell) if isinstance(cell, str) else cell)


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(_NO_COMMA.sub("}, {", cell)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError("it is not a whole list of messages. Was the cell cut short?") from None
