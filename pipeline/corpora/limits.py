"""How much a corpus may hold. `docs/limits.md` lists these numbers."""

MAX_TEXT_CHARACTERS = 1_000_000
"""Of a line, of a cell that is used, and of a sentence that several lines make."""
MAX_SENTENCE_LINES = 500_000
"""More words than this cannot fit in a text of the greatest length."""
MAX_TREE_TOKENS = 1_000_000
MAX_COLUMNS = 20_000
SHEET_ROWS = 1_048_576
"""A spreadsheet may save every row of its sheet, so this many blank ones are always allowed."""
MAX_BLANK_SHARE = 0.9
MAX_SHEET_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_DOCUMENT_BYTES = 1_000_000_000
MAX_DOCUMENT_MARKS = 100_000_000
"""Commas and opening brackets. Their number is near that of the values that a parser builds."""
FREELY_UNPACKED_BYTES = 250_000_000
MAX_PACKING_RATIO = 200
"""Prose packs to about a third of its size. This leaves room for rows made from a template."""


def too_long(what: str) -> str:
    """The cause to give for a text over the limit. `what` is its name, such as "the line"."""
    return f"{what} is over {MAX_TEXT_CHARACTERS:,} characters long, which is the limit."
