"""How a token probe reads a block of texts.

Every token gets logits from one linear head. A text's logits are a weighted mean of its tokens'
logits, and the kinds of probe differ only in those weights.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.compute.tokens.problem import Block, Scale


class Reading(NamedTuple):
    """What a probe makes of a block."""

    token_logits: Tensor
    """As (texts, tokens, fits, classes)."""
    token_weights: Tensor
    """They sum to 1 over a text's tokens. Their last two axes may have the length 1."""

    @property
    def text_logits(self) -> Tensor:
        """As (texts, fits, classes)."""
        return (self.token_weights * self.token_logits).sum(1)


@dataclass(frozen=True)
class TokenPooling:
    """The weights that a kind of probe gives the tokens of a text."""

    name: Literal["mean", "max", "attention"]
    window: int = 1
    """Under `max`, how many neighbouring tokens are averaged first."""
    positive: int | None = None
    """Of two classes, the one whose log-odds `max` goes by."""

    def read(self, weights: Weights, scale: Scale, block: Block) -> Reading:
        """Apply some fits to a block.

        Args:
            weights: `head` (fits, classes, width), `head_bias` (fits, classes, 1), and for
                attention `query` (fits, width). They read standardised features.
            scale: What standardises them. It is folded into the weights, which is far cheaper.
            block: The texts.
        """
        fits, classes, width = weights["head"].shape
        directions = weights["head"].flatten(0, 1)
        if self.name == "attention":
            directions = torch.cat([directions, weights["query"] / width**0.5])
        directions = directions * scale.inverse_spread
        products = block.x @ directions.T - directions @ scale.mean
        logits = products[..., : fits * classes].unflatten(-1, (fits, classes))
        logits = logits + weights["head_bias"][..., 0]

        mask = block.mask[:, :, None, None]
        if self.name == "mean":
            return Reading(logits, mask / mask.sum(1, keepdim=True))
        if self.name == "max":
            return Reading(logits, self._best_window(logits, mask))
        scores = products[..., fits * classes :, None].masked_fill(~mask, -torch.inf)
        return Reading(logits, scores.softmax(1))

    def _best_window(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Spread the weight over the run of `window` tokens with the greatest mean logit."""
        evidence = logits - logits.mean(-1, keepdim=True)
        if self.positive is not None:
            evidence = evidence[..., [self.positive]]
        length = evidence.shape[1]
        window = min(self.window, length)
        sums = evidence * mask
        if window > 1:
            running = functional.pad(sums.cumsum(1), (0, 0, 0, 0, 1, 0))
            sums = running[:, window:] - running[:, :-window]

        places = torch.arange(length, device=logits.device)[:, None, None]
        # A text that is shorter than the window has one, which holds all its tokens.
        last_start = (mask.sum(1, keepdim=True) - window).clamp_min(0)
        sums = sums.masked_fill(places[: sums.shape[1]] > last_start, -torch.inf)
        start = sums.argmax(1, keepdim=True)
        in_window = (places >= start) & (places < start + window) & mask
        return in_window / in_window.sum(1, keepdim=True)
