"""How wide a text may be, before the font is known."""

from unicodedata import east_asian_width

# In ems, and no less than in Helvetica, Times or Computer Modern at 8 points.
_WIDTHS = {
    **dict.fromkeys("0123456789", 0.56),
    **dict.fromkeys(" .,:;'!ijl", 0.34),
    **dict.fromkeys("()[]-ftrI", 0.43),
    **dict.fromkeys("+−±<>=w_", 0.83),
    **dict.fromkeys("mM%&", 0.98),
    **dict.fromkeys("W@…—", 1.1),
}


def text_width(text: str, size: float) -> float:
    def width(character: str) -> float:
        if east_asian_width(character) in "WF":
            return 1
        return _WIDTHS.get(character, 0.83 if character.isupper() else 0.59)

    return size * sum(map(width, text))


def wrapped(text: str, size: float, room: float) -> list[str]:
    """Lines that fit: broken at a space, or else after _ or -, or else anywhere."""
    lines = []
    while text_width(text, size) > room and len(text) > 1:
        fits = next(
            n for n in range(len(text), 0, -1) if n == 1 or text_width(text[:n], size) <= room
        )
        at = (
            text.rfind(" ", 0, fits + 1) + 1
            or max(text.rfind(mark, 0, fits) for mark in "_-") + 1
            or fits
        )
        lines.append(text[:at].rstrip())
        text = text[at:]
    return [*lines, text]
