"""Lists that became text in a cell, as Python, NumPy, JSON or R print them."""

import ast
import json
import re
import warnings

from pipeline.corpora.cells import cell_text

_LIST = re.compile(
    r"\[(?P<plain>.*)\]|c?\((?P<round>.*)\)|array\(\[(?P<array>.*)\](?:,\s*dtype=[^()]*)?\)",
    re.DOTALL,
)
_VALUE = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+]?\.?\d[\d.eE+-]*+|(?i:true|false)"""
# NumPy puts no commas between items, so Python's own parser would join the strings.
_ITEM = re.compile(
    rf"\s*(?:np\.\w+\()?(?:({_VALUE})|nan|NaN|None|null|NA)\)?(?:\s*,\s*|\s+|$)", re.DOTALL
)


def printed_list(cell: str) -> list[str] | None:
    """The items as text, with "" for a gap; or None if the cell is no such list."""
    if not (whole := _LIST.fullmatch(cell)):
        return None
    inside = whole[whole.lastgroup or 0].strip()
    if cell.startswith("(") and "," not in inside:
        return None
    items, at = [], 0
    while at < len(inside):
        if not (item := _ITEM.match(inside, at)):
            return None
        try:
            items.append(cell_text(_literal(item[1])) if item[1] else "")
        except (SyntaxError, ValueError):
            return None
        at = item.end()
    return items


def holds_word_lists(column: list[str]) -> bool:
    """Most cells, so that a damaged one is refused by its line and hides no others."""
    quoted = [cell for cell in column if "'" in cell or '"' in cell]
    return sum(printed_list(cell) is not None for cell in quoted) > len(column) / 2


def _literal(item: str) -> object:
    if item[0] not in "'\"":
        return item.capitalize() if item.isalpha() else float(item)
    if "\\" not in item:
        return item[1:-1]
    # Only JSON writes an emoji as two escapes, and only Python writes \x.
    if item[0] == '"' and not re.search(r"\\[xU']", item):
        return json.loads(item)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(item)
