"""Numbers the distinct texts of a corpus's tasks, so that each text is embedded once."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from pipeline.tasks.spool import Spool


class DistinctTexts:
    """The distinct texts among some uses, and the number of the text that each use has.

    Texts are numbered by their length in characters, and then alphabetically, because neighbours of
    like length batch well for any tokenizer. Only the texts of one length are in memory at a time.
    `natural` and `numbers` are complete once `batches` has run to its end.

    Args:
        uses: For each use, its text and whether that is an altered copy of a real one.

    Attributes:
        natural: The numbers of the texts that have a use which is not altered, in rising order.
    """

    def __init__(self, uses: Iterable[tuple[str, bool]]) -> None:
        # Each word of a sentence is a use of its text, so equal uses come in runs. A run is stored
        # once, with its length.
        self._runs: Spool[tuple[str, bool]] = Spool(lambda text, altered: (text, altered))
        self._run_lengths = array("i")
        self._runs_by_text_length: dict[int, array[int]] = defaultdict(lambda: array("q"))
        for run_index, (use, repeats) in enumerate(groupby(uses)):
            text, _ = use
            self._runs.append(use)
            self._run_lengths.append(sum(1 for _ in repeats))
            self._runs_by_text_length[len(text)].append(run_index)
        self._text_number_of_run = np.zeros(len(self._runs), np.int64)
        self.natural = array("q")

    def batches(self) -> Iterator[list[str]]:
        """Yield the distinct texts in the order of their numbers, one length at a time."""
        first_number = 0
        for _, run_indices in sorted(self._runs_by_text_length.items()):
            uses = [self._runs[index] for index in run_indices]
            texts = sorted({text for text, _ in uses})
            number_of = {text: number for number, text in enumerate(texts, first_number)}
            self._text_number_of_run[run_indices] = [number_of[text] for text, _ in uses]
            natural_numbers = {number_of[text] for text, altered in uses if not altered}
            self.natural.extend(sorted(natural_numbers))
            first_number += len(texts)
            yield texts

    def numbers(self) -> NDArray:
        """Return the number of each use's text, as (uses,)."""
        return np.repeat(self._text_number_of_run, self._run_lengths)
