"""Parses lists that became text in a cell, as Python, NumPy, JSON or R print them.

The items are matched one by one. Python's own parser would not do: NumPy puts no commas between
items, so it would join `['a' 'b']` into one string.
"""

import ast
import json
import re
import warnings

from pipeline.corpora.cells import cell_text

_LIST = re.compile(
    r"\[(?P<plain>.*)\]|c?\((?P<round>.*)\)|array\(\[(?P<array>.*)\](?:,\s*dtype=[^()]*)?\)",
    re.DOTALL,
)
# A string in either kind of quotes, a number or a boolean.
_VALUE = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+]?\.?\d[\d.eE+-]*+|(?i:true|false)"""
# A value or a gap, perhaps wrapped as in `np.str_('a')`, and the separator after it.
_ITEM = re.compile(
    rf"\s*(?:np\.\w+\()?(?:({_VALUE})|nan|NaN|None|null|NA)\)?(?:\s*,\s*|\s+|$)", re.DOTALL
)


def parse_printed_list(cell: str) -> list[str] | None:
    """Returns the items as text, with "" for a gap, or None if the cell is no printed list."""
    match = _LIST.fullmatch(cell)
    if not match:
        return None
    inside = match[match.lastgroup or 0].strip()
    # Without a comma, round brackets make no tuple.
    if cell.startswith("(") and "," not in inside:
        return None

    items = []
    offset = 0
    while offset < len(inside):
        item = _ITEM.match(inside, offset)
        if not item:
            return None
        literal = item[1]
        try:
            items.append(cell_text(_parse_literal(literal)) if literal else "")
        except (SyntaxError, ValueError):
            return None
        offset = item.end()
    return items


def holds_word_lists(column: list[str]) -> bool:
    """Tells whether most cells are printed lists of strings.

    Most is enough, so that a damaged cell is refused by its line and does not turn the whole
    column into plain text.
    """
    quoted_cells = [cell for cell in column if "'" in cell or '"' in cell]
    lists = [cell for cell in quoted_cells if parse_printed_list(cell) is not None]
    return len(lists) > len(column) / 2


def _parse_literal(literal: str) -> str | float:
    """Returns the value of a quoted string or a number. A boolean gives "True" or "False"."""
    if literal[0] not in "'\"":
        return literal.capitalize() if literal.isalpha() else float(literal)
    if "\\" not in literal:
        return literal[1:-1]
    # Only JSON writes an emoji as two escapes, and only Python writes \x, \U and \'.
    if literal[0] == '"' and not re.search(r"\\[xU']", literal):
        return json.loads(literal)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(literal)
