"""Which token positions make up each output vector."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.models.tokenizing import Frame, Span, Tokens, TypedIds


@dataclass
class Window:
    """One sequence for the model. Each bag is an output row and a range of positions in it."""

    ids: list[int]
    bags: dict[str, list[tuple[int, int, int]]] = field(default_factory=lambda: defaultdict(list))


def plan_windows(
    sentences: Sequence[Tokens], frame: Frame, poolings: Sequence[str]
) -> tuple[list[Window], int]:
    """The windows to run and the number of output rows: words where aligned, else sentences."""
    windows, rows = [], 0
    for ids, words, second in sentences:
        units = [(0, len(ids))] if words is None else words
        # The special tokens within a pair are no more pooled than those around it.
        joint = (len(ids),) * 2 if second is None else (second - len(frame.joint or ()), second)
        for low, high in frame.windows(len(ids)):
            window = Window(frame.prefix + list(ids[low:high]) + frame.suffix)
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
                    start, end = _narrowed(unit, pooling)
                    for first, last in parts:
                        if (a := max(start, first)) < (b := min(end, last)):
                            window.bags[pooling].append((row, a + shift, b + shift))
            windows.append(window)
        rows += len(units)
    return windows, rows


def _narrowed(unit: Span, pooling: str) -> Span:
    start, end = unit
    if pooling == "first":
        return start, min(end, start + 1)
    if pooling == "last":
        return max(start, end - 1), end
    return start, end
