"""Takes the measures that have a `GramForm`, such as RSA and CKA, between all layers at once.

Such a measure is the cosine between two layers' (n, n) matrices. Those are too large to hold, so a
job computes one *strip* of consecutive rows of every layer's matrix, and multiplies the strips with
each other. The sums over all strips then give the cosines.

For L layers of shape (n, d) this costs L n² d, where going pair by pair costs L² n d². Products of
vectors are taken in float32, and all that follows in float64.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, sqrt
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute import cells
from pipeline.analyses.similarity.compute.cells import (
    Measurement,
    Outcome,
    Request,
    Sample,
    load_measure,
)
from pipeline.analyses.similarity.compute.layer import LARGE, SAME_VECTOR, GramForm, light_layer
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.runtime.device import within_memory

_MAX_HEIGHT = 1024
_MIN_HEIGHT = 16
# All that follows a layer's product costs about as much as this many more neurons would.
_OVERHEAD_NEURONS = 600
# How many numbers of each layer's strip are turned into float64 and multiplied at a time.
_CPU_CHUNK_FLOATS = 50_000
_GPU_CHUNK_FLOATS = 2_000_000
_FLOATS_PER_CACHE_LINE = 8


class Member(NamedTuple):
    """A layer as it takes part in a block: with its rows in their order, or shuffled."""

    layer: int
    permuted: bool


class Block(NamedTuple):
    """Two runs of layers, whose pairs are all multiplied at once."""

    a: range
    b: range
    permuted: bool
    """Whether the rows of the second run's layers are shuffled."""

    def requests(self) -> list[Request]:
        """Lists its pairs, in the order of `Sums.inner_products`."""
        return [Request(a, b, self.permuted) for a, b in product(self.a, self.b)]

    def members(self) -> list[Member]:
        """Lists the layers of the first run, and then those of the second."""
        first_run = [Member(layer, False) for layer in self.a]
        second_run = [Member(layer, self.permuted) for layer in self.b]
        return first_run + second_run


class Sums(NamedTuple):
    """One measure's sums over one strip. It holds only lists, so that JSON can carry it."""

    inner_products: list[list[float]]
    """For each block and each of its pairs, the inner product of the two matrices."""
    squares: list[float]
    """For each member, the sum of squares of its matrix."""
    thresholds: list[float | None]
    """For each member, its `GramForm.threshold`, or None if the layer is constant."""


def is_cheaper(sample: Sample, requests: Sequence[Request]) -> bool:
    """Tells whether strips are less work than going pair by pair.

    Small work always goes pair by pair, since that is in float64 throughout.
    """
    widths = [source.width for source in sample.sources]
    # A pair takes two products in float64, each of which costs as much as two in float32.
    pair_cost = sum(4 * sample.rows * widths[pair.a] * widths[pair.b] for pair in requests)
    strip_cost = sum(strip_multiplications(sample.rows, width) for width in widths)
    return pair_cost > max(strip_cost, 10 * LARGE)


def strip_multiplications(rows: int, width: int) -> int:
    """Estimates the work for all strips of one layer, in multiplications of float32."""
    return rows**2 * (width + _OVERHEAD_NEURONS)


def strip_height(sample: Sample) -> int:
    """Chooses how many rows a strip has, so that those of all layers fit in memory together."""
    bytes_per_row = 4 * len(sample.sources) * sample.rows
    height = _MAX_HEIGHT
    while height > _MIN_HEIGHT and height * bytes_per_row > cells.MEMORY_BYTES:
        height //= 2
    return height


def block_of(sample: Sample, request: Request) -> Block:
    """Gives the block in which a pair is computed: that of its two whole stacks.

    A value's last bits depend on its block. So a block never spans more than the two stacks, and
    adding a model to a study changes no other model's values. A noise floor has a block to itself.
    """
    if request.permuted:
        return Block(range(request.a, request.a + 1), range(request.b, request.b + 1), True)
    return Block(_stack_around(sample, request.a), _stack_around(sample, request.b), False)


def _stack_around(sample: Sample, layer: int) -> range:
    """Gives the indices of all layers that are in the same stack as this one."""
    stacks = [source.stack for source in sample.sources]
    first_layer = stacks.index(stacks[layer])
    return range(first_layer, first_layer + stacks.count(stacks[layer]))


@dataclass(frozen=True)
class Strip:
    """The job that computes the sums over one strip of rows."""

    sample: Sample
    rows: range
    blocks: list[Block]
    measures: list[str]
    """They are all raw, or all standardised."""

    def __call__(self, device: torch.device) -> list[Sums]:
        """Returns the sums of each of its measures."""
        return within_memory(self._compute_sums, device, "the similarities")

    def _compute_sums(self, device: torch.device, memory_share: float) -> list[Sums]:
        """Goes through the strip at once, or in several batches if memory is short."""
        totals = _Totals(self, device)
        batch_height = max(_MIN_HEIGHT, int(memory_share * len(self.rows)))
        for rows in _split(self.rows, batch_height):
            totals.add_rows(rows)
        return totals.sums()


class _GramRows(NamedTuple):
    """Some rows of one layer's Xc Xcᵀ, with what each measure needs of the whole layer."""

    rows: Tensor
    prepared: list[Tensor]
    thresholds: list[float | None]


class _Totals:
    """The running sums of a `Strip`.

    Examples are renumbered along the cycles of the noise floor's shuffle, which changes no cosine.
    The shuffle then takes nearly every row to the next one. So a strip of a shuffled layer's Gram
    matrix has nearly the same rows as the unshuffled strip, and needs no product of its own.
    """

    def __init__(self, strip: Strip, device: torch.device) -> None:
        self.sample = strip.sample
        self.device = device
        self.is_standardised = strip.measures[0].endswith(STANDARDISED)
        self.forms = [_gram_form(name) for name in strip.measures]
        self.members = _members(strip.blocks)
        self.block_slices = [_member_slices(block, self.members) for block in strip.blocks]
        self.row_order, self.shuffle = _along_cycles(self.sample.shuffled_order(device))

        # Each of these is indexed first by measure, and then as the fields of `Sums` are.
        zero = torch.zeros((), dtype=torch.float64, device=device)
        self.inner_products = [[zero] * len(strip.blocks) for _ in self.forms]
        self.squares = zero.new_zeros(len(self.forms), len(self.members))
        self.thresholds: list[list[float | None]] = [[] for _ in self.forms]

        chunk_floats = _CPU_CHUNK_FLOATS if device.type == "cpu" else _GPU_CHUNK_FLOATS
        self.chunk_height = max(1, chunk_floats // self.sample.rows)
        # Each member starts on a cache line, since a sum's last bits can depend on that.
        cache_lines = ceil(self.chunk_height * self.sample.rows / _FLOATS_PER_CACHE_LINE)
        self.buffer = zero.new_empty(len(self.members), _FLOATS_PER_CACHE_LINE * cache_lines)

    def add_rows(self, rows: range) -> None:
        """Computes these rows of every layer's Gram matrix, and adds them to the sums."""
        plain_rows = torch.arange(rows.start, rows.stop, device=self.device)
        both_rows = torch.cat([plain_rows, self.shuffle[plain_rows]])
        needed_rows, positions = both_rows.unique(return_inverse=True)
        # Where each row lies among `needed_rows`: first unshuffled, and then shuffled.
        positions = positions.view(2, -1)
        layers = sorted({member.layer for member in self.members})
        grams = {layer: self._gram_rows(layer, needed_rows) for layer in layers}

        for chunk in _split(range(len(rows)), self.chunk_height):
            chunk_positions = positions[:, chunk.start : chunk.stop]
            for measure in range(len(self.forms)):
                self._add_chunk(measure, grams, chunk_positions, rows[chunk.start])
        for measure in range(len(self.forms)):
            member_grams = [grams[member.layer] for member in self.members]
            self.thresholds[measure] = [gram.thresholds[measure] for gram in member_grams]

    def sums(self) -> list[Sums]:
        """Returns the sums so far, for each measure."""
        sums = []
        for measure, block_totals in enumerate(self.inner_products):
            inner_products = [total.flatten().tolist() for total in block_totals]
            squares = self.squares[measure].tolist()
            sums.append(Sums(inner_products, squares, self.thresholds[measure]))
        return sums

    def _gram_rows(self, index: int, rows: Tensor) -> _GramRows:
        """Reads one layer, and computes these rows of its Gram matrix."""
        layer = light_layer(self.sample.load(index, self.device).index_select(0, self.row_order))
        is_constant = layer.is_constant
        if self.is_standardised:
            layer = layer.standardised
        return _GramRows(
            rows=layer.centred[rows] @ layer.centred.T,
            prepared=[form.prepare(layer).double() for form in self.forms],
            thresholds=[None if is_constant else form.threshold(layer) for form in self.forms],
        )

    def _add_chunk(
        self, measure: int, grams: dict[int, _GramRows], positions: Tensor, first_row: int
    ) -> None:
        """Builds a few rows of every member's matrix for one measure, and adds their products.

        Args:
            measure: The measure's index.
            grams: The rows of the Gram matrices, by layer.
            positions: Where the chunk's rows lie in those, unshuffled and shuffled, as (2, height).
            first_row: The index of the chunk's first row in the whole matrix.
        """
        plain_positions, shuffled_positions = positions
        height = len(plain_positions)
        matrices = self.buffer[:, : height * self.sample.rows]
        for index, member in enumerate(self.members):
            gram = grams[member.layer]
            prepared = gram.prepared[measure]
            flat_matrix = matrices[index]
            matrix = flat_matrix.view(height, -1)
            if member.permuted:
                shuffled_columns = self.shuffle.expand_as(matrix)
                matrix.copy_(gram.rows[shuffled_positions].gather(1, shuffled_columns))
                prepared = prepared[self.shuffle]
            else:
                matrix.copy_(gram.rows.index_select(0, plain_positions))
            self.forms[measure].transform_rows(matrix, first_row, prepared)
            self.squares[measure, index] += flat_matrix @ flat_matrix

        totals = self.inner_products[measure]
        for block, (a_members, b_members) in enumerate(self.block_slices):
            chunk_products = _inner_products(matrices[a_members], matrices[b_members])
            totals[block] = totals[block] + chunk_products


def _gram_form(name: str) -> GramForm:
    form = load_measure(name).gram
    assert form, "only a measure with a Gram form is taken in strips"
    return form


def _members(blocks: Iterable[Block]) -> list[Member]:
    """Lists the blocks' distinct members, unshuffled first, so that each run is consecutive."""
    members = set()
    for block in blocks:
        members.update(block.members())
    return sorted(members, key=lambda member: (member.permuted, member.layer))


def _member_slices(block: Block, members: list[Member]) -> tuple[slice, slice]:
    """Finds where a block's two runs lie among the members."""
    a_start = members.index(Member(block.a[0], False))
    b_start = members.index(Member(block.b[0], block.permuted))
    return slice(a_start, a_start + len(block.a)), slice(b_start, b_start + len(block.b))


def _inner_products(a: Tensor, b: Tensor) -> Tensor:
    """Multiplies each row of `a` with each row of `b`."""
    if len(a) == len(b) == 1:
        return a[0] @ b[0]
    return a @ b.T


def _along_cycles(shuffle: Tensor) -> tuple[Tensor, Tensor]:
    """Renumbers the rows by following each cycle of a permutation in turn.

    Returns:
        The old index of each row in the new order, and the permutation in the new indices.
    """
    next_row = shuffle.tolist()
    # A dict serves as a set that keeps its order.
    visited: dict[int, None] = {}
    for start in range(len(next_row)):
        row = start
        while row not in visited:
            visited[row] = None
            row = next_row[row]
    row_order = shuffle.new_tensor(list(visited))
    new_indices = row_order.argsort()
    return row_order, new_indices[shuffle[row_order]]


def _split(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def strip_jobs(
    sample: Sample, blocks: list[Block], measures: list[str], height: int
) -> list[Strip]:
    """Makes a job for each strip of `height` rows."""
    return [Strip(sample, rows, blocks, measures) for rows in _split(range(sample.rows), height)]


def cosines_from_sums(
    blocks: list[Block], name: str, strip_sums: Sequence[Sums]
) -> Iterator[Measurement]:
    """Turns one measure's sums over every strip into its value for each pair of the blocks."""
    squares = {}
    reasons = {}
    for index, member in enumerate(_members(blocks)):
        squares[member] = sum(sums.squares[index] for sums in strip_sums)
        threshold = strip_sums[0].thresholds[index]
        if threshold is None:
            reasons[member] = SAME_VECTOR
        # Written with `not`, so that a sum of NaN is undefined too.
        elif not squares[member] > threshold:
            reasons[member] = _gram_form(name).undefined_reason

    for block_index, block in enumerate(blocks):
        products = [sums.inner_products[block_index] for sums in strip_sums]
        for pair_index, request in enumerate(block.requests()):
            a = Member(request.a, False)
            b = Member(request.b, request.permuted)
            pair_reasons = [reasons[member] for member in (a, b) if member in reasons]
            if pair_reasons:
                reason = SAME_VECTOR if SAME_VECTOR in pair_reasons else pair_reasons[0]
                yield Measurement(request, name, Outcome(None, None, reason))
                continue
            inner_product = sum(strip_products[pair_index] for strip_products in products)
            cosine = inner_product / sqrt(squares[a] * squares[b])
            value = max(-1.0, min(1.0, cosine))
            yield Measurement(request, name, Outcome(value, value))
