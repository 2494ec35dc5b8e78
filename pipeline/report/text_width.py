"""Estimates the width of text before its font is known, and wraps text to fit a width."""

from bisect import bisect_right
from itertools import accumulate
from unicodedata import east_asian_width

# The widths are in ems. None is less than in Helvetica, Times or Computer Modern at 8 points.
_WIDTHS = {
    **dict.fromkeys("0123456789", 0.56),
    **dict.fromkeys(" .,:;'!ijl", 0.34),
    **dict.fromkeys("()[]-ftrI", 0.43),
    **dict.fromkeys("+−±<>=w_×≤≥£€", 0.83),
    **dict.fromkeys("mM%&#æœÆ", 0.98),
    **dict.fromkeys("W@—←→Œ", 1.1),
    "…": 1.45,
}


def text_width(text: str, size: float) -> float:
    """Gives an upper estimate of a text's width, in the unit of the font's `size`."""
    return size * sum(_character_width(character) for character in text)


def _character_width(character: str) -> float:
    if east_asian_width(character) in "WF":
        return 1
    return _WIDTHS.get(character, 0.83 if character.isupper() else 0.59)


def wrap_text(text: str, size: float, room: float) -> list[str]:
    """Breaks a text into lines that are at most `room` wide in a font of this `size`."""
    offsets = [0, *accumulate(size * _character_width(character) for character in text)]
    lines: list[str] = []
    start = 0
    while True:
        # The margin is for rounding, so that a text fits the width that was measured from it.
        fitting_end = bisect_right(offsets, offsets[start] + room + 1e-6) - 1
        fitting_end = max(fitting_end, start + 1)
        if fitting_end >= len(text):
            return [*lines, text[start:]]
        end = _end_of_line(text, start, fitting_end)
        lines.append(text[start:end].rstrip())
        start = end


def _end_of_line(text: str, start: int, fitting_end: int) -> int:
    """Finds where a line ends: after a space, or else after _ or -, or else anywhere."""
    # The space itself need not fit, since it is stripped.
    space = text.rfind(" ", start, fitting_end + 1)
    if space >= 0:
        return space + 1
    joiner = max(text.rfind("_", start, fitting_end), text.rfind("-", start, fitting_end))
    return joiner + 1 if joiner >= 0 else fitting_end
