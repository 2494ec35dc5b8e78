"""Text for the terminal: wrapped to its width, and without characters that would control it."""

import re
import shutil
import textwrap

# Longer lines are hard to read, however wide the window is.
_MOST_COLUMNS = 100
_LEAST_COLUMNS = 40
# The C0 and C1 controls, which include the escape that starts a terminal's commands, and the marks
# that break a line or reorder the text after them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Writes each control character of one line as its escape, such as \\x1b or \\n."""
    return _CONTROL.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def wrapped(text: str, first_indent: str = "") -> str:
    """Wraps a paragraph at its spaces. Later lines are indented as far as the first."""
    columns = shutil.get_terminal_size().columns
    return textwrap.fill(
        printable(text),
        width=max(_LEAST_COLUMNS, min(columns, _MOST_COLUMNS)),
        initial_indent=first_indent,
        subsequent_indent=" " * len(first_indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def count_of(count: int, noun: str) -> str:
    """Writes a count with its noun, as in "1 layer" or "1,200 layers"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
