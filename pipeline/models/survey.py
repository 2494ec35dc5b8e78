"""What one sample pass shows of a model: its blocks, and the residual stream between them.

The `hidden_states` that transformers returns are matched with the inputs and outputs of the
model's modules. Each kind of site finds its places from this survey.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from pipeline.models.block_parts import BlockParts, find_parts
from pipeline.models.config_facts import count_heads
from pipeline.models.projections import find_heads, find_neurons
from pipeline.models.sites import Place
from pipeline.models.tracing import Call, Trace, find_producer, same_states


class Survey:
    """A model's structure, as seen in one pass.

    Attributes:
        trace: Every call of a module in that pass.
        blocks: The calls of blocks 1, 2 and so on, as far as they can be found.
        stream: The place of the residual stream at each layer that can be found.
        is_regular: Whether `hidden_states` are the layers, as they are in most models.
        final_norm: Whether the last layer comes from a norm that follows the last block.
    """

    def __init__(self, network: Any, run: Callable[[], Sequence[Tensor]], width: int) -> None:
        """Watch one pass.

        Args:
            network: The model to watch.
            run: Passes two short sequences of one length through it, and gives `hidden_states`.
            width: That of the residual stream.
        """
        self._run = run
        self._config = network.config
        with Trace(width).watching(network) as self.trace:
            hidden_states = run()
        self._leaves = [call for call in self.trace.calls if call.is_leaf]
        self._block_modules = _modules_in_lists(network)
        layers = [self.trace.copy_states(states) for states in hidden_states]

        self.is_regular = True
        embeddings = self._find_omitted_embeddings(layers[0])
        if embeddings is not None:
            # Mamba and RWKV leave out the embeddings, and give the last block twice.
            layers = [embeddings, *layers[:-2], layers[-1]]
            self.is_regular = False
        projection = self._find_last_projection() if layers[-1] is None else None
        if projection:
            # OPT-350m narrows its last layer for the head.
            layers[-1] = projection.input
            self.is_regular = False

        self.blocks = self._find_blocks(layers)
        self.stream: dict[int, Place] = {
            layer: block.input_place for layer, block in enumerate(self.blocks)
        }
        if len(self.blocks) == len(layers) - 1:
            last_place = projection.input_place if projection else self._find_end(layers[-1])
            if last_place:
                self.stream[len(self.blocks)] = last_place
        self.final_norm = self._comes_from_final_norm(layers[-1])

    @cached_property
    def parts(self) -> BlockParts:
        """Each block's attention and MLP. Finding them takes a second pass."""
        return find_parts(self.trace, self.blocks, self._run)

    @property
    def heads(self) -> dict[int, Place]:
        """The place of the heads, in each layer that has them."""
        return find_heads(self.trace, self.blocks, self.parts.attention, count_heads(self._config))

    @property
    def neurons(self) -> dict[int, Place]:
        """The place of the neurons, in each layer that has them."""
        return find_neurons(self.trace, self.blocks, self.parts.mlp)

    def _find_omitted_embeddings(self, first_layer: Tensor | None) -> Tensor | None:
        """Return the first block's input, if `hidden_states` start with that block's output."""
        call = self.trace.find_block(None, first_layer, since=-1)
        if call and call.module in self._block_modules and not same_states(call.input, first_layer):
            return call.input
        return None

    def _find_last_projection(self) -> Call | None:
        """Find the last call that takes the stream and gives something of another width."""
        for call in reversed(self._leaves):
            if call.input is not None and call.output is None:
                return call
        return None

    def _find_blocks(self, layers: Sequence[Tensor | None]) -> list[Call]:
        """Find the calls that lead from each layer to the next, up to the first that is missing."""
        blocks: list[Call] = []
        for before, after in pairwise(layers):
            if before is None:
                break
            block = self.trace.find_block(before, after, since=blocks[-1].end if blocks else -1)
            if block is None:
                break
            blocks.append(block)
        return blocks

    def _find_end(self, last_layer: Tensor | None) -> Place | None:
        """Find the place of the last layer: the last block's output, or that of a norm after it."""
        calls = self.trace.calls
        if self.blocks:
            calls = [call for call in calls if call.end >= self.blocks[-1].end]
        producer = find_producer(calls, last_layer)
        return producer.output_place if producer else None

    def _comes_from_final_norm(self, last_layer: Tensor | None) -> bool:
        for call in self._leaves:
            if same_states(call.output, last_layer):
                return call.is_norm and call.module not in self._block_modules
        return False


def _modules_in_lists(network: nn.Module) -> set[nn.Module]:
    """Return all modules that lie in a `ModuleList`, as a model's blocks and their parts do."""
    modules: set[nn.Module] = set()
    for module in network.modules():
        if isinstance(module, nn.ModuleList):
            modules.update(module.modules())
    return modules
