"""Pseudo-log-likelihood of a masked model: each token scored with only itself masked."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame


def masked_log_probabilities(
    model: LanguageModel, frame: Frame, mask_id: int, ids: list[int]
) -> NDArray:
    """In nats. In a text too long for the model, each token gets the window centred on it."""
    length = min(len(ids), frame.room) + len(frame.prefix) + len(frame.suffix)
    with torch.inference_mode():
        return np.concatenate(
            list(model.budget.map(partial(_batch, model, frame, mask_id, ids), [length] * len(ids)))
        )


def _batch(
    model: LanguageModel, frame: Frame, mask_id: int, ids: list[int], part: slice
) -> NDArray:
    rows, places = [], []
    for at in range(len(ids))[part]:
        start = max(0, min(at - frame.room // 2, len(ids) - frame.room))
        rows.append(
            [
                *frame.prefix,
                *ids[start:at],
                mask_id,
                *ids[at + 1 : start + frame.room],
                *frame.suffix,
            ]
        )
        places.append(len(frame.prefix) + at - start)
    inputs = torch.tensor(rows, device=model.device)
    logits = model.logits(inputs)[range(len(rows)), places]
    scores: NDArray = (
        logits.float().log_softmax(-1)[range(len(rows)), ids[part]].cpu().numpy().astype(float)
    )
    return scores
