"""Whether a column of labels holds classes or numbers."""

import re
from collections.abc import Collection, Iterable

from pipeline.errors import InputError

MAX_INTEGER_CLASSES = 20
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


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
    if words and (name in regression or (numeric and len(numbers) > 2 * len(words))):
        raise InputError(
            f"The label '{name}' holds numbers, but also {words[0]!r}. Mend or empty that cell, "
            f"or set `classification: [{name}]`."
        )
    return name in regression or (numeric and not words)
