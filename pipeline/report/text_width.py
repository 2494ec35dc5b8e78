"""Estimates the width of text before its font is known, and wraps text to fit a width."""

from unicodedata import east_asian_width

# The widths are in ems. None is less than in Helvetica, Times or Computer Modern at 8 points.
_WIDTHS = {
    **dict.fromkeys("0123456789", 0.56),
    **dict.fromkeys(" .,:;'!ijl", 0.34),
    **dict.fromkeys("()[]-ftrI", 0.43),
    **dict.fromkeys("+−±<>=w_", 0.83),
    **dict.fromkeys("mM%&", 0.98),
    **dict.fromkeys("W@…—", 1.1),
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
    lines = []
    while text_width(text, size) > room and len(text) > 1:
        end = _end_of_line(text, size, room)
        lines.append(text[:end].rstrip())
        text = text[end:]
    return [*lines, text]


def _end_of_line(text: str, size: float, room: float) -> int:
    """Finds where the first line ends: after a space, or else after _ or -, or else anywhere."""
    length = len(text)
    while length > 1 and text_width(text[:length], size) > room:
        length -= 1
    # The space itself need not fit, since it is stripped.
    space = text.rfind(" ", 0, length + 1)
    if space >= 0:
        return space + 1
    joiner = max(text.rfind("_", 0, length), text.rfind("-", 0, length))
    return joiner + 1 if joiner >= 0 else length
