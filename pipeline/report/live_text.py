"""Sentences whose numbers follow the page's model filter.

A count or a range is made of shares, each of which is about some models. The page works it out
again from the shares whose models are all shown. Everywhere else it is plain text about all models.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pipeline.report.table import Models


@dataclass(frozen=True)
class Count:
    """A sum over models, such as "3 cells"."""

    shares: Mapping[Models, int]
    singular: str = ""
    """What follows a count of 1, such as " cell"."""
    plural: str = ""

    def __str__(self) -> str:
        total = sum(self.shares.values())
        return f"{total}{self.singular if total == 1 else self.plural}"

    def for_page(self) -> dict[str, object]:
        """Gives what web/filter.js needs in order to count again."""
        shares = [[models, int(count)] for models, count in self.shares.items() if count]
        return {"counts": shares, "singular": self.singular, "plural": self.plural}


@dataclass(frozen=True)
class Range:
    """The lowest and the highest of some values, such as "0.391 to 0.402"."""

    shares: Sequence[tuple[Models, str]]
    """The values as they are written, from the lowest to the highest. There is at least one."""

    def __str__(self) -> str:
        lowest = self.shares[0][1]
        highest = self.shares[-1][1]
        return lowest if lowest == highest else f"{lowest} to {highest}"

    def for_page(self) -> dict[str, object]:
        """Gives what web/filter.js needs in order to find the ends again."""
        return {"values": self.shares}


class LiveText(str):
    """A text with counts or ranges in it. The page hides it if the filter empties any of them."""

    parts: tuple[str | Count | Range, ...]

    @classmethod
    def of(cls, *parts: str | Count | Range) -> Self:
        text = cls("".join(str(part) for part in parts))
        text.parts = parts
        return text

    def parts_as_json(self) -> str:
        return json.dumps(
            [part if isinstance(part, str) else part.for_page() for part in self.parts]
        )
