"""The order in which a corpus gives its texts.

Shards follow it, so that rows which are added together are embedded together.
"""

from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest


class Arrivals:
    """Texts in turn, each held as its digest."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._digests = array("Q")
        for text in texts:
            self.add(text)

    def __len__(self) -> int:
        return len(self._digests)

    def add(self, text: str) -> None:
        self._digests.append(xxh3_64_intdigest(text.encode()))

    def order(self, distinct: "Arrivals") -> NDArray[np.int64]:
        """The numbers of `distinct`, by when each first arrived. Those that never did come last."""
        digests = np.concatenate([self._digests, distinct._digests])
        known, first = np.unique(digests, return_index=True)
        return np.argsort(first[np.searchsorted(known, distinct._digests)], kind="stable")
