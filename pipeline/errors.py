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


def is_out_of_memory(error: BaseException) -> bool:
    """torch has an error type for it on CUDA alone."""
    signs = ("out of memory", "can't allocate memory", "Cannot allocate memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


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


def layer_ranges(layers: list[int]) -> str:
    """[1, 3, 4, 5] gives '1, 3 to 5'."""
    starts = [layer for layer in layers if layer - 1 not in layers]
    ends = [layer for layer in layers if layer + 1 not in layers]
    spans = zip(starts, ends, strict=True)
    return ", ".join(
        f"{a}" if a == b else f"{a}, {b}" if b == a + 1 else f"{a} to {b}" for a, b in spans
    )


def layers_named(layers: Iterable[int]) -> str:
    """'layer 3', or 'layers 1, 3 to 5'."""
    numbers = sorted(set(layers))
    return f"{'layer' if len(numbers) == 1 else 'layers'} {layer_ranges(numbers)}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    near = get_close_matches(word.casefold(), list(folded), n=1)
    if near:
        return f"Did you mean '{folded[near[0]]}'?"
    return f"Known: {', '.join(names) or 'none'}."
