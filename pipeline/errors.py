"""The error that users are meant to read, and help with saying it."""

import errno
import io
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. Commands and stages print the message without a traceback."""


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def is_disk_full(error: BaseException) -> bool:
    """safetensors and tokenizers give the system's code only in their message."""
    return any(
        getattr(error, "errno", None) == code or f"(os error {code})" in str(error)
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    )


def half_character(text: str) -> str | None:
    """Why `text` cannot be stored or tokenized, if so. Cutting an emoji in two does this."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 20) : error.end]
        return f"{near!a} ends in half of a character (a lone surrogate). Mend or remove it."
    return None


def print_any_text() -> None:
    """A terminal that lacks a character of the user's data must not end the run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    near = get_close_matches(word.casefold(), list(folded), n=1)
    if near:
        return f"Did you mean '{folded[near[0]]}'?"
    return f"Known: {', '.join(names) or 'none'}."
