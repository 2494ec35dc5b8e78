"""Whether a column of labels holds classes or numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from pipeline.errors import InputError

MAX_INTEGER_CLASSES = 20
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


def is_regression(
    name: str, values: Iterable[str], regression: Collection[str], classification: Collection[str]
) -> bool:
    """Fractions and many-valued integers are numbers, unless the user says otherwise."""
    if name in classification:
        return False
    distinct = set(values)
    numbers = {value for value in distinct if is_number(value)}
    words = sorted(distinct - numbers)
    many = len(numbers) > MAX_INTEGER_CLASSES
    numeric = many or any(not float(number).is_integer() for number in numbers)
    if words and (name in regression or (numeric and len(numbers) > len(words))):
        raise InputError(
            f"The label '{name}' holds numbers, but also {words[0]!r}. Mend or empty that cell, "
            f"or set `classification: [{name}]`."
        )
    return name in regression or (numeric and not words)
