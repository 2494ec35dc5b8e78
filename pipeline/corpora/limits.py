"""Sets how much a corpus may hold, so that a broken file is refused before it fills the memory.

`docs/limits.md` lists these numbers.
"""

MAX_TEXT_CHARACTERS = 1_000_000
"""The length of a line, of a cell that is used, and of a sentence that several lines make."""
MAX_SENTENCE_LINES = 500_000
"""More words than this cannot fit in a text of the greatest length."""
MAX_TREE_TOKENS = 1_000_000
MAX_COLUMNS = 20_000

SHEET_ROWS = 1_048_576
"""A spreadsheet may save every row of its sheet, so this many blank ones are always allowed."""
MAX_BLANK_SHARE = 0.9
"""Beyond `SHEET_ROWS` blank rows, the share of all rows that may be blank."""
MAX_SHEET_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000

MAX_DOCUMENT_BYTES = 1_000_000_000
"""The size of a JSON document, which is parsed whole."""
MAX_DOCUMENT_MARKS = 100_000_000
"""Its commas and opening brackets. A parser builds about one value for each of them."""

FREELY_UNPACKED_BYTES = 250_000_000
"""A file may unpack to this size however tightly it is packed."""
MAX_PACKING_RATIO = 200
"""Prose packs to about a third of its size. This leaves room for rows made from a template."""


def too_long(what: str) -> str:
    """Words the cause for refusing a long text. `what` is its name, such as "the line"."""
    return f"{what} is over {MAX_TEXT_CHARACTERS:,} characters long, which is the limit."
