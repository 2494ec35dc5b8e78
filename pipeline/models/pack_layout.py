"""Where each token of a batch lies in a pack.

In a causal model, sequences that begin alike have the same states for as long as they agree, as
two answers to one question do. Such a pack holds those tokens once. Its tokens then form a prefix
tree, which is written out depth first. Nothing here imports torch.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Batch = Sequence[Sequence[int]]
Token = TypeVar("Token")


class PackLayout(NamedTuple):
    """The tokens of one pack, in the order in which the model gets them."""

    ids: NDArray[np.int64]
    positions: NDArray[np.int64]
    """Each token's position in its sequences, from 0."""
    lengths: list[int]
    """How many tokens each sequence adds to the pack. One that adds none is left out."""
    ends: NDArray[np.int64]
    """The sequences that hold token n end before the pack's token `ends[n]`."""
    slots: NDArray[np.int64]
    """The pack's token for each token of the batch."""

    @property
    def is_end_to_end(self) -> bool:
        """Whether the pack's tokens are the batch's, in their order."""
        return np.array_equal(self.slots, np.arange(len(self.slots)))


def end_to_end(batch: Batch) -> PackLayout:
    """Lays the sequences out whole, one after another."""
    lengths = [len(sequence) for sequence in batch]
    ids = np.fromiter(chain.from_iterable(batch), np.int64, sum(lengths))
    ends = np.repeat(np.cumsum(lengths), lengths)
    starts = ends - np.repeat(lengths, lengths)
    slots = np.arange(len(ids))
    return PackLayout(ids, slots - starts, lengths, ends, slots)


def as_prefix_tree(batch: Batch) -> PackLayout:
    """Lays the sequences out in lexical order, each without what it shares with the one before."""
    ids: list[int] = []
    positions: list[int] = []
    lengths = []
    ends = np.empty(sum(map(len, batch)), np.int64)
    slots_by_sequence: list[list[int]] = [[] for _ in batch]
    slots: list[int] = []
    previous: Sequence[int] = []
    for number in sorted(range(len(batch)), key=lambda number: list(batch[number])):
        sequence = batch[number]
        shared = len(common_prefix([previous, sequence]))
        added = len(sequence) - shared
        slots = [*slots[:shared], *range(len(ids), len(ids) + added)]
        ids += sequence[shared:]
        positions += range(shared, len(sequence))
        if added:
            lengths.append(added)
        ends[slots] = len(ids)
        slots_by_sequence[number] = slots
        previous = sequence
    all_slots = np.fromiter(chain.from_iterable(slots_by_sequence), np.int64)
    return PackLayout(np.array(ids), np.array(positions), lengths, ends[: len(ids)], all_slots)


def common_prefix(sequences: Sequence[Sequence[Token]]) -> list[Token]:
    """Returns the tokens with which all the sequences begin."""
    prefix = []
    for column in zip(*sequences, strict=False):
        if len(set(column)) > 1:
            break
        prefix.append(column[0])
    return prefix
