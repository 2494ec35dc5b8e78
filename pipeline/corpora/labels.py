"""Recognises numbers and gaps among labels, and decides between classification and regression.

Labels are stored as text, so that `007` or `None` can be a class. Whether a column holds numbers is
decided later, from all of its values.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable

from pipeline.errors import InputError

MAX_INTEGER_CLASSES = 20
"""With more different whole numbers than this, a label is a quantity to regress."""
MAX_MAGNITUDE = 1e100
"""Scores square their errors, and the squares must stay finite."""

# What Python, R, SQL and spreadsheets write in place of a number.
_GAP = re.compile(r"[-+]?nan|na|n/a|<na>|null|none", re.IGNORECASE)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(n/a|name\?|(div/0|null|num|ref|value|spill|calc)!)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# Digits in groups of three. The mark between the groups is never the decimal mark as well.
_GROUPED_DIGITS = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[ ',.])\d{3}(?:(?P=mark)\d{3})*(?P<decimals>(?!(?P=mark))[.,]\d+)?"
)


def plain_number(value: str) -> str:
    """Rewrites a spreadsheet's number as Python would, so that `1.200,5` gives `1200.5`.

    Anything that is no number is returned unchanged.
    """
    number = value
    if not number.isascii():
        number = unicodedata.normalize("NFKC", number).replace("−", "-")
    grouped = _GROUPED_DIGITS.fullmatch(number)
    if grouped:
        mark = grouped["mark"]
        # A lone point or comma, as in 1.200, is left to be the decimal mark.
        if grouped["decimals"] or mark in " '" or number.count(mark) > 1:
            number = number.replace(mark, "")
    if _DECIMAL_COMMA.fullmatch(number):
        number = number.replace(",", ".")
    return number if is_number(number) else value


def is_number(value: str) -> bool:
    """Tells whether a value is a number. `007`, `nan` and `inf` count as names."""
    return _NUMBER.fullmatch(value) is not None


def is_sheet_error(value: str) -> bool:
    """Tells whether a value is a spreadsheet's error, such as `#N/A` or `#DIV/0!`."""
    return _SHEET_ERROR.fullmatch(value) is not None


def is_gap(value: str) -> bool:
    """Tells whether a value marks a gap among numbers. Among names, `NA` and `None` are names."""
    return _GAP.fullmatch(value) is not None or is_sheet_error(value)


def is_regression(
    name: str, values: Iterable[str], regression: Collection[str], classification: Collection[str]
) -> bool:
    """Tells whether a label is regressed, as fractions and many different whole numbers are.

    Args:
        name: The label's name.
        values: Its values, with or without repeats.
        regression: The labels that the user declared to be numbers.
        classification: The labels that the user declared to be classes.

    Raises:
        InputError: If the label seems to hold numbers, but some value is not a usable one.
    """
    if name in classification:
        return False
    distinct = set(values)
    written_as_numbers = {value for value in distinct if is_number(value)}
    numbers = {value for value in written_as_numbers if abs(float(value)) <= MAX_MAGNITUDE}
    others = sorted(distinct - numbers)

    has_fractions = any(not float(number).is_integer() for number in numbers)
    is_quantity = has_fractions or len(numbers) > MAX_INTEGER_CLASSES
    if not others:
        return name in regression or is_quantity

    others_are_gaps = bool(written_as_numbers) and all(map(_stands_for_a_number, others))
    is_mostly_quantity = is_quantity and len(numbers) > len(others)
    if name in regression or others_are_gaps or is_mostly_quantity:
        raise _mixed_values_error(name, others[0])
    return False


def _stands_for_a_number(value: str) -> bool:
    """Tells whether a value is a number of any size, a gap or an infinity."""
    return is_number(value) or is_gap(value) or _INFINITY.fullmatch(value) is not None


def _mixed_values_error(name: str, value: str) -> InputError:
    """Returns the error for a label that holds numbers and also `value`."""
    reason = f", which is beyond ±{MAX_MAGNITUDE:g}" if is_number(value) else ""
    how_to_skip = "set" if is_gap(value) else "empty it and set"
    return InputError(
        f"The label '{name}' holds numbers, but also {value!r}{reason}. Mend that cell, "
        f"{how_to_skip} `empty_labels: skip`, or set `classification: [{name}]`."
    )
