"""Applying one layer's token probe to texts, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.compute.tokens.problem import Block, Scale, read_blocks
from pipeline.analyses.probing.compute.tokens.reading import Reading, TokenPooling
from pipeline.vectors.source import TokenSource


class AppliedProbe(NamedTuple):
    """A token probe of one layer, beside the tokens that it is to read."""

    pooling: TokenPooling
    weights: Weights
    """Those of a single fit."""
    scale: Scale
    source: TokenSource
    layer: int
    """As `source` numbers it."""

    def text_logits(self) -> Tensor:
        """Return the logits of each of the source's texts, as (texts, classes)."""
        head = self.weights["head"]
        logits = head.new_empty(len(self.source.lengths), head.shape[1])
        for block, reading in self._readings():
            logits[block.texts] = reading.text_logits[:, 0]
        return logits

    def token_logits(self) -> NDArray[np.float32]:
        """Return the logits of all tokens, text after text, as (tokens, classes).

        Under attention, each is multiplied by how many times an even share of the attention the
        token gets. Their mean is then the text's logit, as it is under `mean`.
        """
        lengths = self.source.lengths
        starts = lengths.cumsum() - lengths
        logits = np.empty((lengths.sum(), self.weights["head"].shape[1]), np.float32)
        for block, reading in self._readings():
            block_logits = reading.token_logits[:, :, 0]
            if self.pooling.name == "attention":
                even_shares = reading.token_weights[:, :, 0] * block.mask.sum(1)[:, None, None]
                block_logits = block_logits * even_shares
            mask = block.mask.cpu().numpy()
            tokens = starts[block.texts.cpu().numpy(), None] + np.arange(mask.shape[1])
            logits[tokens[mask]] = block_logits.cpu().numpy()[mask]
        return logits

    def pooled(self) -> Tensor:
        """Return each text's standardised mean under the probe's weights, as (texts, width)."""
        pooled = self.scale.mean.new_empty(len(self.source.lengths), self.source.width)
        for block, reading in self._readings():
            token_weights = reading.token_weights[:, :, 0].mean(-1)
            pooled[block.texts] = (token_weights[:, None] @ block.x)[:, 0]
        return (pooled - self.scale.mean) * self.scale.inverse_spread

    def _readings(self) -> Iterator[tuple[Block, Reading]]:
        rows = np.arange(len(self.source.lengths))
        for block in read_blocks(self.source, self.layer, rows, self.scale.mean.device):
            with torch.no_grad():
                reading = self.pooling.read(self.weights, self.scale, block)
            yield block, reading
