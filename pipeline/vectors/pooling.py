"""Plans which sequences the model reads, and which of their tokens make up each output vector.

An output row stands for a range of a text's tokens: the whole text, or one word. A text that is
too long for the model is read in several windows, so one row may draw on several sequences.
Nothing here imports torch.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.models.pack_layout import common_prefix
from pipeline.models.tokenizing import Frame, Span, Tokens, TypedIds

_SHORTEST_PREFIX = 4
# The tokens that a group must save by sharing its prefix, to be given passes of its own.
_WORTH_A_PASS = 2048

# An output row, and the start and end of some of its tokens in a window. It is a plain tuple,
# because there is one for every word.
Bag = tuple[int, int, int]


@dataclass
class Window:
    """One sequence for the model: a text or a part of one, with the special tokens around it."""

    ids: list[int]
    prefix_length: int
    """How many of `ids` come before the text."""
    example: int
    """The number of the text."""
    text_range: Span
    """Which of the text's own tokens the window holds."""
    text_length: int
    """How many tokens the whole text has."""
    bags: dict[str, list[Bag]] = field(default_factory=lambda: defaultdict(list))
    """By pooling, the tokens that go into each output row."""

    def unpooled_ids(self) -> list[int]:
        """Return the tokens before the first that is pooled, or else all but the last token."""
        starts = []
        for bags in self.bags.values():
            starts += [start for _, start, _ in bags]
        return self.ids[: min(starts, default=len(self.ids) - 1)]

    def positions(self) -> list[int]:
        """Return the position that each token would have if the whole text were read at once."""
        start, end = self.text_range
        suffix_start = self.prefix_length + self.text_length
        suffix_length = len(self.ids) - self.prefix_length - (end - start)
        return [
            *range(self.prefix_length),
            *range(self.prefix_length + start, self.prefix_length + end),
            *range(suffix_start, suffix_start + suffix_length),
        ]


class WindowPlan(NamedTuple):
    """The windows to run, in the order of their texts, and the number of output rows."""

    windows: list[Window]
    rows: int


class PrefixGroup(NamedTuple):
    """Windows that all begin with `prefix_ids`, and pool none of those tokens."""

    prefix_ids: list[int]
    windows: list[Window]


class BatchIndex(NamedTuple):
    """Which of a batch's tokens go into which output row, under one pooling."""

    rows: NDArray[np.int64]
    """Each once. First come those that lie wholly in the batch, rising, and then divided ones."""
    tokens: NDArray[np.int64]
    """Indices into the batch's states, for one row after another."""
    offsets: NDArray[np.int64]
    """Where each row starts in `tokens`."""
    counts: NDArray[np.int64]
    """How many tokens each row has there."""


class TokenRows(NamedTuple):
    """Says which token each output row is, once every pooled token has a row of its own."""

    offsets: NDArray[np.int64]
    """The tokens that row n would have pooled lie from `offsets[n]` to `offsets[n + 1]`."""
    positions: NDArray[np.int64]
    """Each token's position in its whole prompt, from 0 and with any BOS."""


def plan_windows(
    sentences: Sequence[Tokens], frame: Frame, poolings: Sequence[str], causal: bool
) -> WindowPlan:
    """Plan the windows of some texts, with one output row for each range that they point at.

    Args:
        sentences: The texts' own tokens.
        frame: The special tokens around each text that has no template.
        poolings: Those to plan bags for.
        causal: Whether a token's states depend on nothing after it.
    """
    windows = []
    rows = 0
    for example, tokens in enumerate(sentences):
        text_frame = frame.for_text(tokens.around)
        suffix = text_frame.suffix
        if causal and tokens.around and "end" not in poolings:
            # What follows the text in a template cannot reach back to it.
            suffix = []
        units = tokens.units
        for text_range in text_frame.windows(len(tokens.ids)):
            ids = _window_ids(tokens, text_frame, text_range, suffix)
            window = Window(ids, len(text_frame.prefix), example, text_range, len(tokens.ids))
            poolable_ranges = _poolable_ranges(tokens, text_frame, text_range)
            for pooling in poolings:
                bags = _plan_bags(window, pooling, units, rows, poolable_ranges)
                if bags:
                    window.bags[pooling] = bags
            windows.append(window)
        rows += len(units)
    return WindowPlan(windows, rows)


def _window_ids(tokens: Tokens, frame: Frame, text_range: Span, suffix: list[int]) -> list[int]:
    """Put a range of a text in its frame, and mark the second text of a pair where that counts."""
    start, end = text_range
    ids = frame.prefix + list(tokens.ids[start:end]) + suffix
    if tokens.second is None or not frame.second_type:
        return ids
    second_start = len(frame.prefix) + max(tokens.second - start, 0)
    types = [frame.second_type if index >= second_start else 0 for index in range(len(ids))]
    return TypedIds(ids, types)


def _poolable_ranges(tokens: Tokens, frame: Frame, text_range: Span) -> list[Span]:
    """Return a range of a text without a pair's joint, or the tokens between the chosen turns."""
    if tokens.second is None and not tokens.gaps:
        return [text_range]
    start, end = text_range
    return [(max(start, first), min(end, stop)) for first, stop in tokens.pooled_ranges(frame)]


def _plan_bags(
    window: Window, pooling: str, units: list[Span], first_row: int, poolable_ranges: list[Span]
) -> list[Bag]:
    """Say which of a window's tokens one pooling takes for each unit.

    Args:
        window: Its bags are not read.
        pooling: `cls` and `end` take the sequence's first and last token. `before` takes the one
            before the text. `first` and `last` take the unit's, and the others all of the unit.
        units: For each output row, its range of the text's tokens.
        first_row: The output row of the first unit.
        poolable_ranges: The ranges of the text's tokens that lie in the window and may be pooled.
    """
    rows = range(first_row, first_row + len(units))
    window_start, window_end = window.text_range
    if pooling == "cls":
        return [(row, 0, 1) for row in rows]
    if pooling == "before":
        if window_start:
            return []
        return [(row, window.prefix_length - 1, window.prefix_length) for row in rows]
    if pooling == "end":
        if window_end < window.text_length:
            return []
        return [(row, len(window.ids) - 1, len(window.ids)) for row in rows]

    shift = window.prefix_length - window_start
    bags = []
    for row, (unit_start, unit_end) in zip(rows, units, strict=True):
        if pooling == "first":
            unit_end = min(unit_end, unit_start + 1)
        elif pooling == "last":
            unit_start = max(unit_start, unit_end - 1)
        for range_start, range_end in poolable_ranges:
            start = max(unit_start, range_start)
            end = min(unit_end, range_end)
            if start < end:
                bags.append((row, start + shift, end + shift))
    return bags


def divided_rows(windows: Sequence[Window], pooling: str) -> NDArray[np.int64]:
    """Return the rows that take tokens from several windows under a pooling, rising."""
    window_counts: Counter[int] = Counter()
    for window in windows:
        if window.text_range != (0, window.text_length):
            window_counts.update({row for row, _, _ in window.bags.get(pooling, ())})
    return np.array(sorted(row for row, count in window_counts.items() if count > 1), np.int64)


def index_batch(
    windows: Sequence[Window], pooling: str, prefix_length: int, is_divided: NDArray[np.bool_]
) -> BatchIndex | None:
    """Find each row's tokens among a batch's states, or return None if the batch has none.

    Args:
        windows: The batch. Its states hold one after another, each without the shared prefix.
        pooling: Whose bags to take.
        prefix_length: That of the shared prefix.
        is_divided: For each output row, whether it is among the `divided_rows`.
    """
    bags_by_window = [window.bags.get(pooling, ()) for window in windows]
    numbers = np.fromiter(chain.from_iterable(chain.from_iterable(bags_by_window)), np.int64)
    if not len(numbers):
        return None
    rows, starts, ends = numbers.reshape(-1, 3).T
    lengths = np.array([len(window.ids) for window in windows]) - prefix_length
    window_shifts = lengths.cumsum() - lengths - prefix_length
    first_tokens = starts + np.repeat(window_shifts, [len(bags) for bags in bags_by_window])

    order = np.lexsort((rows, is_divided[rows]))
    rows = rows[order]
    sizes = (ends - starts)[order]
    bag_offsets = sizes.cumsum() - sizes
    tokens = np.arange(sizes.sum()) + np.repeat(first_tokens[order] - bag_offsets, sizes)
    opens_row = np.diff(rows, prepend=-1) != 0
    offsets = bag_offsets[opens_row]
    return BatchIndex(rows[opens_row], tokens, offsets, np.diff(offsets, append=len(tokens)))


def give_each_token_a_row(plan: WindowPlan, pooling: str) -> TokenRows:
    """Replace one pooling's bags in a plan by bags of one token each, so that nothing is pooled.

    The new rows go by the old ones, and within each by the order of the text.
    """
    counts = np.zeros(plan.rows, np.int64)
    for window in plan.windows:
        for row, start, end in window.bags.get(pooling, ()):
            counts[row] += end - start
    offsets = np.concatenate([[0], np.cumsum(counts)])

    positions = np.empty(offsets[-1], np.int64)
    next_token_row = offsets[:-1].tolist()
    for window in plan.windows:
        if pooling not in window.bags:
            continue
        window_positions = window.positions()
        token_bags = []
        for row, start, end in window.bags[pooling]:
            for index in range(start, end):
                token_bags.append((next_token_row[row], index, index + 1))
                positions[next_token_row[row]] = window_positions[index]
                next_token_row[row] += 1
        window.bags[pooling] = token_bags
    return TokenRows(offsets, positions)


def group_by_prefix(windows: Sequence[Window]) -> Iterator[PrefixGroup]:
    """Group windows by a prefix that a causal model can compute once for the whole group.

    A prefix starts in a template, and runs on into the texts for as long as they are alike.
    """
    by_template: dict[tuple[int, ...], list[Window]] = defaultdict(list)
    for window in windows:
        by_template[tuple(window.ids[: window.prefix_length])].append(window)

    remaining: list[Window] = []
    for template, members in by_template.items():
        if len(template) >= _SHORTEST_PREFIX and len(template) * len(members) >= _WORTH_A_PASS:
            yield _with_longest_prefix(members)
        else:
            remaining += members
    if not remaining:
        return
    common_template = common_prefix([window.ids[: window.prefix_length] for window in remaining])
    if len(common_template) >= _SHORTEST_PREFIX and len(remaining) > 1:
        yield _with_longest_prefix(remaining)
    else:
        yield PrefixGroup([], remaining)


def _with_longest_prefix(windows: list[Window]) -> PrefixGroup:
    return PrefixGroup(common_prefix([window.unpooled_ids() for window in windows]), windows)
