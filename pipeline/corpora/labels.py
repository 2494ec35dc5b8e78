"""Whether a column of labels holds classes or numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from pipeline.errors import InputError

MAX_INTEGER_CLASSES = 20
# Scores square their errors, which must stay finite.
MAX_MAGNITUDE = 1e100
# What Python, R, SQL and spreadsheets write in place of a number.
_GAP = re.compile(r"[-+]?nan|na|n/a|<na>|null|none", re.IGNORECASE)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(n/a|name\?|(div/0|null|num|ref|value|spill|calc)!)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# The mark between groups of digits, which is never the decimal mark as well.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ',.])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")


def plain_number(value: str) -> str:
    """A number as a spreadsheet shows it, written as Python would. Anything else is unchanged."""
    number = value if value.isascii() else unicodedata.normalize("NFKC", value).replace("−", "-")
    grouped = _GROUPED.fullmatch(number)
    if grouped and (grouped[2] or grouped[1] in " '" or number.count(grouped[1]) > 1):
        number = number.replace(grouped[1], "")
    if _DECIMAL_COMMA.fullmatch(number):
        number = number.replace(",", ".")
    return number if is_number(number) else value


def is_number(value: str) -> bool:
    """False for `007`, `nan` and `inf`, which are names."""
    return _NUMBER.fullmatch(value) is not None


def is_sheet_error(value: str) -> bool:
    return _SHEET_ERROR.fullmatch(value) is not None


def is_gap(value: str) -> bool:
    """Among numbers, that is. Among names, `NA` and `None` are names."""
    return _GAP.fullmatch(value) is not None or is_sheet_error(value)


def is_regression(
    name: str, values: Iterable[str], regression: Collection[str], classification: Collection[str]
) -> bool:
    """Fractions and many-valued integers are numbers, unless the user says otherwise."""
    if name in classification:
        return False
    distinct = set(values)
    written_as_numbers = set(filter(is_number, distinct))
    numbers = {value for value in written_as_numbers if abs(float(value)) <= MAX_MAGNITUDE}
    words = sorted(distinct - numbers)
    many = len(numbers) > MAX_INTEGER_CLASSES
    numeric = many or any(not float(number).is_integer() for number in numbers)
    only_gaps = written_as_numbers and all(
        word in written_as_numbers or is_gap(word) or _INFINITY.fullmatch(word) for word in words
    )
    if words and (name in regression or only_gaps or (numeric and len(numbers) > len(words))):
        beyond = f", which is beyond ±{MAX_MAGNITUDE:g}" if is_number(words[0]) else ""
        skip = "set" if is_gap(words[0]) else "empty it and set"
        raise InputError(
            f"The label '{name}' holds numbers, but also {words[0]!r}{beyond}. Mend that cell, "
            f"{skip} `empty_labels: skip`, or set `classification: [{name}]`."
        )
    return name in regression or (numeric and not words)
