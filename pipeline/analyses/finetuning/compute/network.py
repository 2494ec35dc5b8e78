"""A shared body with one linear head a target, and perhaps a residual MLP block between."""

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
    def __init__(self, width: int, targets: Sequence[Target], mlp: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.outputs = nn.ModuleList(
            nn.Linear(width, len(t.classes) if t.classes else 1) for t in targets
        )
        # Made last, so that a seed gives the same heads with and without it.
        self.block = (
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            if mlp
            else None
        )

    def forward(self, vectors: Tensor, target: int) -> Tensor:
        if self.block is not None:
            vectors = self.block(vectors) + vectors
        outputs: Tensor = self.outputs[target](self.dropout(vectors))
        return outputs


def _pooled_range(tokens: Encoded, pooling: str) -> tuple[int, int]:
    """The positions that make up a sentence's vector."""
    _, text_end = tokens.own
    single_positions = {"cls": 0, "last": text_end - 1, "end": len(tokens.ids) - 1}
    if pooling in single_positions:
        return single_positions[pooling], single_positions[pooling] + 1
    return tokens.own


class TunedModel(nn.Module):
    def __init__(
        self, model: LanguageModel, heads: Heads, targets: Sequence[Target], pooling: str
    ) -> None:
        super().__init__()
        self.model, self.targets, self.pooling = model, targets, pooling
        self.body, self.heads = model.network, heads.to(model.device)

    def forward(self, batch: Sequence[Encoded]) -> list[Tensor]:
        """By target: a row of outputs for each sentence, or for each word of each in turn."""
        states = self.model.padded_output([tokens.ids for tokens in batch])
        vectors = {}
        units = {target.unit for target in self.targets}
        if "sentence" in units:
            vectors["sentence"] = self._pooled(states, batch)
        if "word" in units:
            places = [
                row * states.shape[1] + max(at, 0)
                for row, tokens in enumerate(batch)
                for at in tokens.firsts
            ]
            vectors["word"] = states.flatten(0, 1).index_select(
                0, torch.tensor(places, device=states.device)
            )
        return [
            self.heads(vectors[target.unit], at).float() for at, target in enumerate(self.targets)
        ]

    def _pooled(self, states: Tensor, batch: Sequence[Encoded]) -> Tensor:
        """From padded states (sentences, tokens, width) to vectors (sentences, width)."""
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
        """By target and sentence: class numbers, or values in the target's own units."""
        self.eval()
        found: list[dict[int, NDArray]] = [{} for _ in self.targets]
        order = sorted(range(len(examples)), key=lambda at: len(examples[at].ids))
        for start in range(0, len(order), _PREDICTION_BATCH):
            chosen = order[start : start + _PREDICTION_BATCH]
            for target, outputs, results in zip(
                self.targets, self([examples[at] for at in chosen]), found, strict=True
            ):
                raw = outputs.cpu().numpy().astype(float)
                values = (
                    raw.argmax(1).astype(float)
                    if target.classes
                    else raw[:, 0] * target.scale + target.mean
                )
                if target.unit == "word":
                    values[np.concatenate([examples[at].firsts for at in chosen]) < 0] = np.nan
                sizes = [len(examples[at].firsts) if target.unit == "word" else 1 for at in chosen]
                results.update(zip(chosen, np.split(values, np.cumsum(sizes)[:-1]), strict=True))
        return [[results[at] for at in range(len(examples))] for results in found]
