"""The block form of RSA and CKA: a strip of rows of every layer's Xc Xcᵀ, multiplied together.

For L layers of n × d it costs L n² d, where pair by pair costs L² n d². Products of vectors are
taken in float32, and all that follows in float64.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute import cells
from pipeline.analyses.similarity.compute.cells import Found, Outcome, Request, Sample, measure_of
from pipeline.analyses.similarity.compute.layer import LARGE, SAME_VECTOR, GramForm, light_layer
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.runtime.device import within_memory

_MOST_ROWS, _LEAST_ROWS = 1024, 16
# All that follows a layer's product costs about as much as this many more neurons.
_UPKEEP = 600
_CHUNK_FLOATS = {"cpu": 50_000, "other": 2_000_000}
# A layer's number, and whether its rows are permuted.
_Member = tuple[int, bool]


class Block(NamedTuple):
    """Two runs of layers, whose pairs are all multiplied at once."""

    a: range
    b: range
    permuted: bool

    def requests(self) -> list[Request]:
        return [Request(a, b, self.permuted) for a in self.a for b in self.b]

    def members(self) -> list[_Member]:
        return [*((a, False) for a in self.a), *((b, self.permuted) for b in self.b)]


class Sums(NamedTuple):
    """Over one strip, for one measure."""

    blocks: list[list[float]]
    """For each block, the inner product of each pair's matrices."""
    squares: list[float]
    """For each member."""
    least: list[float | None]
    """For each member, the sum of all squares that it must exceed. None if it is constant."""


class _Held(NamedTuple):
    """Of one layer. The last two go by measure."""

    strip: Tensor
    prepared: list[Tensor]
    least: list[float | None]


def is_cheaper(sample: Sample, requests: Sequence[Request]) -> bool:
    """Pair by pair takes two products in float64. Small work is left to it, as it is exact."""
    widths = [source.width for source in sample.sources]
    by_pairs = sum(4 * sample.rows * widths[a] * widths[b] for a, b, _ in requests)
    by_strips = sum(strip_multiplications(sample.rows, width) for width in widths)
    return by_pairs > max(by_strips, 10 * LARGE)


def strip_multiplications(rows: int, width: int) -> int:
    """For one layer, over all its strips."""
    return rows**2 * (width + _UPKEEP)


def strip_height(sample: Sample) -> int:
    height, floats = _MOST_ROWS, len(sample.sources) * sample.rows
    while height > _LEAST_ROWS and 4 * height * floats > cells.MEMORY_BYTES:
        height //= 2
    return height


def block_of(sample: Sample, request: Request) -> Block:
    """A pair's last bits depend on its block, which no other model may therefore change."""
    if request.permuted:
        return Block(range(request.a, request.a + 1), range(request.b, request.b + 1), True)
    stacks = [source.stack for source in sample.sources]
    a, b = (
        range(first := stacks.index(stacks[at]), first + stacks.count(stacks[at]))
        for at in request[:2]
    )
    return Block(a, b, False)


def _members(blocks: Iterable[Block]) -> list[_Member]:
    members = {member for block in blocks for member in block.members()}
    return sorted(members, key=lambda member: member[::-1])


def _form(name: str) -> GramForm:
    form = measure_of(name).gram
    assert form, "only for measures that have one"
    return form


@dataclass(frozen=True)
class Strip:
    sample: Sample
    rows: range
    blocks: list[Block]
    measures: list[str]
    """All raw, or all standardised."""

    def __call__(self, device: torch.device) -> list[Sums]:
        return within_memory(self._sums, device, "the similarities")

    def _sums(self, device: torch.device, share: float) -> list[Sums]:
        members, forms = _members(self.blocks), [*map(_form, self.measures)]
        walk, partner = _along_cycles(self.sample.order(device))
        sides = [_sides(block, members) for block in self.blocks]
        zero = torch.zeros((), dtype=torch.float64, device=device)
        products = [[zero] * len(sides) for _ in forms]
        squares = zero.new_zeros(len(forms), len(members))
        chunk = max(1, _CHUNK_FLOATS["cpu" if zero.is_cpu else "other"] // self.sample.rows)
        # Each member starts on a cache line, as a sum's last bits can depend on that.
        buffer = zero.new_empty(len(members), 8 * ceil(chunk * self.sample.rows / 8))
        for rows in _parts(self.rows, max(_LEAST_ROWS, int(share * len(self.rows)))):
            own = torch.arange(rows.start, rows.stop, device=device)
            needed, places = torch.cat([own, partner[own]]).unique(return_inverse=True)
            held = {at: self._held(at, walk, needed, forms) for at in sorted(dict(members))}
            for part in _parts(range(len(rows)), chunk):
                plain, shuffled = places.view(2, -1)[:, part.start : part.stop]
                flat = buffer[:, : len(part) * self.sample.rows]
                for at, form in enumerate(forms):
                    for number, (index, permuted) in enumerate(members):
                        strip, prepared = held[index].strip, held[index].prepared[at]
                        matrix = flat[number].view(len(part), -1)
                        if permuted:
                            matrix.copy_(strip[shuffled].gather(1, partner.expand_as(matrix)))
                            prepared = prepared[partner]
                        else:
                            matrix.copy_(strip.index_select(0, plain))
                        form.rows(matrix, rows[part.start], prepared)
                        squares[at, number] += flat[number] @ flat[number]
                    sums = zip(products[at], sides, strict=True)
                    products[at] = [total + _inner(flat[a], flat[b]) for total, (a, b) in sums]
            least = [held[index].least for index, _ in members]
            del held, strip
        return [
            Sums([total.flatten().tolist() for total in own], square.tolist(), list(bounds))
            for own, square, bounds in zip(products, squares, zip(*least, strict=True), strict=True)
        ]

    def _held(self, index: int, walk: Tensor, rows: Tensor, forms: list[GramForm]) -> _Held:
        layer = light_layer(self.sample.load(index, walk.device).index_select(0, walk))
        constant = layer.constant
        if self.measures[0].endswith(STANDARDISED):
            layer = layer.standardised
        return _Held(
            layer.centred[rows] @ layer.centred.T,
            [form.prepare(layer).double() for form in forms],
            [None if constant else form.least(layer) for form in forms],
        )


def _inner(a: Tensor, b: Tensor) -> Tensor:
    return a[0] @ b[0] if len(a) == len(b) == 1 else a @ b.T


def _sides(block: Block, members: list[_Member]) -> list[slice]:
    """Where its two runs lie among the members."""
    firsts = members.index((block.a[0], False)), members.index((block.b[0], block.permuted))
    return [slice(first, first + len(run)) for first, run in zip(firsts, block[:2], strict=True)]


def _along_cycles(order: Tensor) -> tuple[Tensor, Tensor]:
    """The rows along the cycles of this permutation, and the permutation of rows so numbered.

    It takes nearly every row to the next, so a strip of the shuffled layer needs no new product.
    """
    following, walk = order.tolist(), dict[int, None]()
    for row in range(len(following)):
        while row not in walk:
            walk[row], row = None, following[row]
    rows = order.new_tensor([*walk])
    return rows, rows.argsort()[order[rows]]


def _parts(rows: range, size: int) -> list[range]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def strips(sample: Sample, blocks: list[Block], measures: list[str], height: int) -> list[Strip]:
    return [Strip(sample, rows, blocks, measures) for rows in _parts(range(sample.rows), height)]


def joined(blocks: list[Block], name: str, parts: Sequence[Sums]) -> Iterator[Found]:
    """One measure's values, from its sums over every strip."""
    squares, reasons = {}, {}
    for at, member in enumerate(_members(blocks)):
        squares[member], least = sum(part.squares[at] for part in parts), parts[0].least[at]
        if least is None or not squares[member] > least:
            reasons[member] = SAME_VECTOR if least is None else _form(name).undefined
    for number, block in enumerate(blocks):
        for at, request in enumerate(block.requests()):
            a, b = (request.a, False), (request.b, request.permuted)
            if why := {reasons[member] for member in (a, b) if member in reasons}:
                reason = SAME_VECTOR if SAME_VECTOR in why else why.pop()
                yield request, name, Outcome(None, None, reason)
                continue
            cosine = sum(part.blocks[number][at] for part in parts) / sqrt(squares[a] * squares[b])
            yield request, name, Outcome(value := max(-1.0, min(1.0, cosine)), value)
