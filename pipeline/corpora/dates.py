"""Recognises dates among labels, and turns them into years with a fraction, to be regressed."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")
_OTHER_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}")


def holds_dates(cells: Sequence[str]) -> bool:
    """Tells whether there are cells, and all are written as dates, in any order of their parts."""
    are_dates = (_ISO_DATE.fullmatch(cell) or _OTHER_DATE.fullmatch(cell) for cell in cells)
    return bool(cells) and all(are_dates)


def as_year(cell: str) -> float | None:
    """Returns 1950.5 for the middle of 1950, or None unless the cell is a date in ISO's form."""
    if not _ISO_DATE.fullmatch(cell):
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    start = datetime(moment.year, 1, 1, tzinfo=moment.tzinfo)
    length = start.replace(month=12, day=31) - start + timedelta(days=1)
    return moment.year + (moment - start) / length
