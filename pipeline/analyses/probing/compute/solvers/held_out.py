"""Putting cross-validated logits on the scale of the probe that is fitted to all rows.

A fit to four fifths of the rows has smaller weights than the final one. A threshold that was set on
its logits as they are would let through two or three times the false positives that it should.
"""

import torch
from torch import Tensor


def in_scale_of_final_fit(fold_logits: Tensor, final_logits: Tensor, folds: Tensor) -> Tensor:
    """Answer each row by the fit that left it out, with the final fit's mean and spread.

    Both are matched over all rows, and no label is used.

    Args:
        fold_logits: Each inner fold's fit on all rows, as (..., folds, rows, classes).
        final_logits: The final fit on the same rows, as (..., rows, classes).
        folds: Each row's inner fold, from 0, as (rows,).

    Returns:
        As (..., rows, classes).
    """
    fold_centred = _centred(fold_logits)
    fold_norms = torch.linalg.vector_norm(fold_centred, dim=(-2, -1), keepdim=True)
    final_norm = torch.linalg.vector_norm(_centred(final_logits), dim=(-2, -1), keepdim=True)
    ratios = torch.where(fold_norms > 0, final_norm.unsqueeze(-3) / fold_norms, 1)
    rows = torch.arange(len(folds), device=folds.device)
    held_out = (ratios * fold_centred)[..., folds, rows, :]
    return held_out + final_logits.mean(-2, keepdim=True)


def _centred(logits: Tensor) -> Tensor:
    """Remove each class's mean over the rows, and what all the classes of a row share."""
    centred = logits - logits.mean(-2, keepdim=True)
    return centred - centred.mean(-1, keepdim=True)
