"""The order in which a corpus gives its texts.

The embed stage cuts its shards in this order. Rows that are appended to a corpus then fall into
new shards, and the earlier shards can be reused.
"""

from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest


class Arrivals:
    """A sequence of texts, of which only a 64-bit digest each stays in memory."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._digests = array("Q")
        for text in texts:
            self.add(text)

    def __len__(self) -> int:
        return len(self._digests)

    def add(self, text: str) -> None:
        """Append a text, which may have arrived before."""
        self._digests.append(xxh3_64_intdigest(text.encode()))

    def order(self, distinct: "Arrivals") -> NDArray[np.int64]:
        """Sort the texts of `distinct` by when each first arrived in this sequence.

        Returns:
            Indices into `distinct`. The texts that never arrived come last.
        """
        digests = np.concatenate([self._digests, distinct._digests])
        sorted_digests, first_arrivals = np.unique(digests, return_index=True)
        arrival_of_text = first_arrivals[np.searchsorted(sorted_digests, distinct._digests)]
        return np.argsort(arrival_of_text, kind="stable")
