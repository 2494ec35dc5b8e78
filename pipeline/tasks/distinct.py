"""The distinct texts of a corpus's tasks, and the number of the text at each use."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from pipeline.tasks.spool import Spool


class DistinctTexts:
    """Shortest first, since neighbours of like length batch well for any tokenizer.

    It sorts one length at a time. `numbers` and `natural` are complete once `batches` has run.
    """

    def __init__(self, uses: Iterable[tuple[str, bool]]) -> None:
        self._uses: Spool[tuple[str, bool]] = Spool(lambda text, altered: (text, altered))
        self._by_length: dict[int, array[int]] = defaultdict(lambda: array("q"))
        # Each word of a text is a use of it, and the text is kept once for them all.
        self._repeats = array("i")
        for at, (use, run) in enumerate(groupby(uses)):
            self._uses.append(use)
            self._repeats.append(sum(1 for _ in run))
            self._by_length[len(use[0])].append(at)
        self._numbers = np.zeros(len(self._uses), np.int64)
        # The texts that are not only altered copies of a real one.
        self.natural = array("q")

    def batches(self) -> Iterator[list[str]]:
        first = 0
        for _, members in sorted(self._by_length.items()):
            uses = [self._uses[at] for at in members]
            texts = sorted({text for text, _ in uses})
            number_of = {text: number for number, text in enumerate(texts, first)}
            self._numbers[members] = [number_of[text] for text, _ in uses]
            self.natural.extend(sorted({number_of[text] for text, altered in uses if not altered}))
            first += len(texts)
            yield texts

    def numbers(self) -> NDArray:
        return np.repeat(self._numbers, self._repeats)
