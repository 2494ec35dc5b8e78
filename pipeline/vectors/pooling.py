"""Which token positions make up each output vector."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from pipeline.models.tokenizing import Frame, Span, Tokens, TypedIds

_SHORTEST_OPENING = 4
# The tokens that a group must save, to be given passes of its own.
_WORTH_A_PASS = 2048


@dataclass
class Window:
    """One sequence for the model. Each bag is an output row and a range of positions in it."""

    ids: list[int]
    prefix: int
    """How many of `ids` come before the text."""
    bags: dict[str, list[tuple[int, int, int]]] = field(default_factory=lambda: defaultdict(list))

    @property
    def unpooled(self) -> list[int]:
        """The tokens before the first that is pooled, and never the last one."""
        starts = (start for entries in self.bags.values() for _, start, _ in entries)
        return self.ids[: min(starts, default=len(self.ids) - 1)]


def plan_windows(
    sentences: Sequence[Tokens], outer: Frame, poolings: Sequence[str], causal: bool
) -> tuple[list[Window], int]:
    """The windows to run and the number of output rows: words where aligned, else sentences."""
    windows, rows = [], 0
    for tokens in sentences:
        ids, second, units = tokens.ids, tokens.second, tokens.units
        frame = outer.of_text(tokens.around)
        # What follows the text in a template cannot reach back to it.
        suffix = [] if causal and tokens.around and "end" not in poolings else frame.suffix
        # The special tokens within a pair are no more pooled than those around it.
        joint = (len(ids),) * 2 if second is None else (second - len(frame.joint or ()), second)
        for low, high in frame.windows(len(ids)):
            window = Window(frame.prefix + list(ids[low:high]) + suffix, len(frame.prefix))
            shift = len(frame.prefix) - low
            if second is not None and frame.second_type:
                later = range(max(second, low) + shift, len(window.ids))
                types = [frame.second_type * (at in later) for at in range(len(window.ids))]
                window.ids = TypedIds(window.ids, types)
            parts = [(low, min(high, joint[0])), (max(low, joint[1]), high)]
            for pooling in poolings:
                for row, unit in enumerate(units, start=rows):
                    if pooling == "cls":
                        window.bags[pooling].append((row, 0, 1))
                        continue
                    if pooling == "end":
                        if high == len(ids):
                            window.bags[pooling].append((row, len(window.ids) - 1, len(window.ids)))
                        continue
                    start, end = _narrowed(unit, pooling)
                    for first, last in parts:
                        if (a := max(start, first)) < (b := min(end, last)):
                            window.bags[pooling].append((row, a + shift, b + shift))
            windows.append(window)
        rows += len(units)
    return windows, rows


def by_opening(windows: Sequence[Window]) -> Iterator[tuple[list[int], list[Window]]]:
    """Groups of windows, each with the tokens that all of them open with and none pools.

    An opening starts in a template, and runs on into the texts for as long as they are alike.
    """
    groups: dict[tuple[int, ...], list[Window]] = defaultdict(list)
    for window in windows:
        groups[tuple(window.ids[: window.prefix])].append(window)
    rest: list[Window] = []
    for prefix, members in groups.items():
        if len(prefix) >= _SHORTEST_OPENING and len(prefix) * len(members) >= _WORTH_A_PASS:
            yield _common([window.unpooled for window in members]), members
        else:
            rest += members
    if rest:
        template = _common([window.ids[: window.prefix] for window in rest])
        shares = len(template) >= _SHORTEST_OPENING and len(rest) > 1
        yield _common([window.unpooled for window in rest]) if shares else [], rest


def _common(sequences: list[list[int]]) -> list[int]:
    columns = zip(*sequences, strict=False)
    return [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, columns)]


def _narrowed(unit: Span, pooling: str) -> Span:
    start, end = unit
    if pooling == "first":
        return start, min(end, start + 1)
    if pooling == "last":
        return max(start, end - 1), end
    return start, end
