"""Progress bars that stay readable in a log file, and sizes in bytes for people to read."""

import sys
from typing import Any

from tqdm import tqdm


def byte_size(count: float) -> str:
    """Formats bytes with three digits and the unit that suits them, such as 1.25MB."""
    return str(tqdm.format_sizeof(count, "B"))


def progress(title: str, total: int, unit: str, done: int = 0) -> Any:
    """Returns a tqdm bar that starts at `done`. In a log file it prints only twice a minute."""
    seconds_between_updates = 0.1 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        mininterval=seconds_between_updates,
        maxinterval=60,
    )
