"""The error that users are meant to read, and the pieces that its messages are made of.

It also recognises a full disk and a lack of memory, which each library reports in its own way.
"""

import errno
import io
import sys
from collections.abc import Iterable
from difflib import get_close_matches

_DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUT_OF_MEMORY_MESSAGES = (
    "out of memory",
    "can't allocate memory",
    "Cannot allocate memory",
    "_ALLOC_FAILED",
)


class InputError(ValueError):
    """Bad input. Commands and stages print the message without a traceback."""


def warn(message: str) -> None:
    """Prints a warning to standard error."""
    print(f"Warning: {message}", file=sys.stderr)


def is_disk_full(error: BaseException) -> bool:
    """Tells whether a write failed for lack of space or of quota."""
    if getattr(error, "errno", None) in _DISK_FULL_CODES:
        return True
    # safetensors and tokenizers give the system's code only in their message.
    return any(f"(os error {code})" in str(error) for code in _DISK_FULL_CODES)


def is_out_of_memory(error: BaseException) -> bool:
    """Tells whether an allocation failed, on any device."""
    if isinstance(error, MemoryError):
        return True
    # torch has a type for this error only on CUDA.
    return any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)


def describe_lone_surrogate(text: str) -> str | None:
    """Describes the first lone surrogate in `text`, or returns None if it has none.

    Such a text cannot be stored or tokenized. Cutting an emoji in two leaves one.
    """
    try:
        text.encode()
    except UnicodeEncodeError as error:
        excerpt = text[max(0, error.start - 20) : error.end]
        return f"{excerpt!a} ends in half of a character (a lone surrogate). Mend or remove it."
    return None


def print_any_text() -> None:
    """Makes `print` escape the characters that the terminal lacks, where it would fail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def layer_ranges(layers: list[int]) -> str:
    """Writes rising layer numbers as ranges: [1, 3, 4, 5] gives '1, 3 to 5'."""
    starts = [layer for layer in layers if layer - 1 not in layers]
    ends = [layer for layer in layers if layer + 1 not in layers]
    ranges = []
    for start, end in zip(starts, ends, strict=True):
        if end == start:
            ranges.append(f"{start}")
        elif end == start + 1:
            ranges.append(f"{start}, {end}")
        else:
            ranges.append(f"{start} to {end}")
    return ", ".join(ranges)


def describe_layers(layers: Iterable[int]) -> str:
    """Names layers for a sentence, as in 'layer 3' or 'layers 1, 3 to 5'."""
    numbers = sorted(set(layers))
    noun = "layer" if len(numbers) == 1 else "layers"
    return f"{noun} {layer_ranges(numbers)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the known name nearest to `word`, or "" if none is near."""
    by_folded_name = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold(), list(by_folded_name), n=1)
    return f"Did you mean '{by_folded_name[matches[0]]}'?" if matches else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the known name nearest to `word`, or else all of them."""
    names = list(known)
    return did_you_mean(word, names) or f"Known: {', '.join(names) or 'none'}."
