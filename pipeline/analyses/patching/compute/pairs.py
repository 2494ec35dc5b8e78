"""A clean and a corrupt prompt with their answers, as text, and the regions marked in them.

A region is marked as in `The [[subject: keys]] to the cabinet`. The model never sees the marks.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from pipeline.errors import InputError
from pipeline.store.conversation import messages_of

EXAMPLE = "'The [[subject: keys]] to the cabinet'"
_OPENING = re.compile(r"\[\[(\w+(?:[ -]\w+)*) ?: ?")
_MARK = re.compile(_OPENING.pattern + r"(.*?)\]\]", re.DOTALL)
_SHOWN_CHARACTERS = 60


class Region(NamedTuple):
    """A named range of characters."""

    name: str
    start: int
    end: int


class MarkedText(NamedTuple):
    """A prompt as the model reads it, with its regions in their order."""

    text: str
    regions: tuple[Region, ...] = ()

    @classmethod
    def parse(cls, marked: str) -> Self:
        """Take the marks out of a prompt, and note where they were."""
        first_part, *parts = _MARK.split(marked)
        text = first_part
        regions = []
        for name, content, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            regions.append(Region(name, len(text), len(text) + len(content)))
            text += content + following
        return cls(text, tuple(regions))

    @property
    def names(self) -> list[str]:
        return [region.name for region in self.regions]


class PromptPair(NamedTuple):
    """One row of a table for patching."""

    row: str
    """What a message calls it, such as "Row 3"."""
    clean: MarkedText
    corrupt: MarkedText
    right: str
    """The answer to the clean prompt."""
    wrong: str | None
    """Without one, the measure is the log-probability of all of `right`."""
    document: str | None = None
    label: str | None = None
    """The class of the clean prompt."""

    @property
    def key(self) -> str:
        """It is the same for a row that repeats this one, or has its two prompts swapped."""
        return "\n".join(sorted([self.clean.text, self.corrupt.text]))

    def error(self, cause: str) -> InputError:
        """Return an error that names this row."""
        start = messages_of(self.clean.text)[-1].content[:_SHOWN_CHARACTERS]
        return InputError(f"{self.row} ({start!r}): {cause}")


def region_names(pairs: Sequence[PromptPair]) -> list[str]:
    """Return the names of the regions, which every prompt must have in the same order."""
    names = pairs[0].clean.names
    if len(set(names)) < len(names):
        raise pairs[0].error("two regions have the same name.")
    for pair in pairs:
        for side, prompt in (("clean", pair.clean), ("corrupt", pair.corrupt)):
            if unclosed := _OPENING.search(prompt.text):
                raise pair.error(
                    f"a region of the {side} prompt lacks its `]]`, at or before "
                    f"{unclosed[0].strip()!r}."
                )
            if prompt.names != names:
                raise pair.error(
                    f"the {side} prompt marks the regions {prompt.names}, and the first prompt "
                    f"{names}. Mark the same ones in every prompt, in the same order."
                )
    return names
