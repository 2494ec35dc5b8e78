"""The network that is fine-tuned: a shared body, with one linear head for each target.

A sentence's vector pools its tokens, and a word's vector is the state of its first subword. An
optional residual MLP block lies between those vectors and the heads.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pipeline.analyses.finetuning.compute.examples import Encoded
from pipeline.analyses.finetuning.stored import Target
from pipeline.models.language_model import LanguageModel

_PREDICTION_BATCH = 32


class Heads(nn.Module):
    """A linear head for each target, with an output for each class, or one for a regression.

    Args:
        width: The width of the body's states.
        targets: What the heads predict.
        mlp: Whether a shared residual MLP block comes before the heads.
        dropout: The rate of dropout on the heads' input.
    """

    def __init__(self, width: int, targets: Sequence[Target], mlp: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.outputs = nn.ModuleList()
        for target in targets:
            self.outputs.append(nn.Linear(width, len(target.classes) if target.classes else 1))
        # The block is made last, so that a seed gives the same heads with and without it.
        self.block: nn.Module | None = None
        if mlp:
            self.block = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, vectors: Tensor, target: int) -> Tensor:
        """Apply the head with this index to vectors (rows, width), and return (rows, outputs)."""
        if self.block is not None:
            vectors = self.block(vectors) + vectors
        outputs: Tensor = self.outputs[target](self.dropout(vectors))
        return outputs


class TunedModel(nn.Module):
    """A language model's body with its heads.

    Args:
        model: The language model, whose network becomes the body.
        heads: A head for each target.
        targets: What the heads predict.
        pooling: How a sentence's tokens become one vector.
    """

    def __init__(
        self, model: LanguageModel, heads: Heads, targets: Sequence[Target], pooling: str
    ) -> None:
        super().__init__()
        self.model = model
        self.targets = targets
        self.pooling = pooling
        self.body = model.network
        self.heads = heads.to(model.device)

    def forward(self, batch: Sequence[Encoded]) -> list[Tensor]:
        """Return each target's outputs, as (rows, outputs).

        A row is a sentence, or a word. The words of each sentence follow those of the one before.
        """
        states = self.model.padded_output([tokens.ids for tokens in batch])
        units = {target.unit for target in self.targets}
        vectors = {}
        if "sentence" in units:
            vectors["sentence"] = self._sentence_vectors(states, batch)
        if "word" in units:
            vectors["word"] = _word_vectors(states, batch)
        outputs = []
        for index, target in enumerate(self.targets):
            outputs.append(self.heads(vectors[target.unit], index).float())
        return outputs

    def _sentence_vectors(self, states: Tensor, batch: Sequence[Encoded]) -> Tensor:
        """Pool padded states (sentences, tokens, width) into vectors (sentences, width)."""
        weights = torch.zeros(states.shape[:2])
        for row, tokens in zip(weights, batch, strict=True):
            start, end = _pooled_range(tokens, self.pooling)
            row[start:end] = 1 / (end - start)
        weights = weights.to(states)
        if self.pooling == "max":
            return states.masked_fill(weights[..., None] == 0, -torch.inf).amax(1)
        return (weights[:, None] @ states)[:, 0]

    @torch.no_grad()
    def predict(self, examples: Sequence[Encoded]) -> list[list[NDArray]]:
        """Predict every target, in batches of sentences of similar length.

        Returns:
            By target and then by sentence, an array with one value, or with one for each word. A
            value is a class number or a number in the target's own units. A word with no subword
            gets NaN.
        """
        self.eval()
        predictions: list[dict[int, NDArray]] = [{} for _ in self.targets]
        order = sorted(range(len(examples)), key=lambda index: len(examples[index].ids))
        for start in range(0, len(order), _PREDICTION_BATCH):
            indices = order[start : start + _PREDICTION_BATCH]
            batch = [examples[index] for index in indices]
            by_target = zip(self.targets, self(batch), predictions, strict=True)
            for target, outputs, by_index in by_target:
                by_index.update(zip(indices, _decode_outputs(target, outputs, batch), strict=True))
        in_order = []
        for by_index in predictions:
            in_order.append([by_index[index] for index in range(len(examples))])
        return in_order


def _pooled_range(tokens: Encoded, pooling: str) -> tuple[int, int]:
    """Return the start and the end of the tokens that make up a sentence's vector."""
    _, text_end = tokens.text_range
    single_positions = {"cls": 0, "last": text_end - 1, "end": len(tokens.ids) - 1}
    if pooling in single_positions:
        return single_positions[pooling], single_positions[pooling] + 1
    return tokens.text_range


def _word_vectors(states: Tensor, batch: Sequence[Encoded]) -> Tensor:
    """Pick each word's first subword from states (sentences, tokens, width), as (words, width)."""
    positions = []
    for row, tokens in enumerate(batch):
        row_start = row * states.shape[1]
        # A word with no subword borrows the first token. Its output is never used.
        positions += [row_start + max(first, 0) for first in tokens.first_subwords]
    return states.flatten(0, 1).index_select(0, torch.tensor(positions, device=states.device))


def _decode_outputs(target: Target, outputs: Tensor, batch: Sequence[Encoded]) -> list[NDArray]:
    """Turn a head's outputs (rows, outputs) into each sentence's class numbers or values."""
    scores = outputs.cpu().numpy().astype(float)
    if target.classes:
        values = scores.argmax(1).astype(float)
    else:
        values = scores[:, 0] * target.scale + target.mean
    has_vector = [tokens.has_vector(target.unit) for tokens in batch]
    values[np.logical_not(np.concatenate(has_vector))] = np.nan
    ends = np.cumsum([len(flags) for flags in has_vector])
    return np.split(values, ends[:-1])
