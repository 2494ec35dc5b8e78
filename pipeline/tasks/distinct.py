"""The distinct sentences of a corpus's tasks, shortest first, and the row of each use."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from pipeline.tasks.spool import Spool


class DistinctTexts:
    """Sorts one length at a time. `rows` and `natural` are complete once `batches` has run."""

    def __init__(self, uses: Iterable[tuple[str, bool]]) -> None:
        self._uses: Spool[tuple[str, bool]] = Spool(lambda text, altered: (text, altered))
        self._by_length: dict[int, array[int]] = defaultdict(lambda: array("q"))
        for at, use in enumerate(uses):
            self._uses.append(use)
            self._by_length[len(use[0])].append(at)
        self.rows = np.zeros(len(self._uses), np.int64)
        # The rows that are not only altered copies of a real sentence.
        self.natural = array("q")

    def batches(self) -> Iterator[list[str]]:
        first = 0
        for _, members in sorted(self._by_length.items()):
            uses = [self._uses[at] for at in members]
            texts = sorted({text for text, _ in uses})
            row_of = {text: row for row, text in enumerate(texts, first)}
            self.rows[members] = [row_of[text] for text, _ in uses]
            self.natural.extend(sorted({row_of[text] for text, altered in uses if not altered}))
            first += len(texts)
            yield texts
