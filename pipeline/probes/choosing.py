"""The metric that chooses a task's layer, and a probe's score by it on dev."""

from collections.abc import Iterable

import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.evaluation.vetting import is_skewed
from pipeline.probes.data import Targets

# AUROC keeps a number for each class, example and probe.
MAX_RANKED_CLASSES = 100
_FEW_CLASSES = 20


def suited_metric(asked: str, train: NDArray, classes: int | None) -> str:
    if not classes:
        return "r2"
    if asked != "auto":
        return asked
    if not is_skewed(train):
        return "accuracy"
    # On a weak signal every layer answers the commonest class, and macro-F1 is as blind.
    return "auroc" if classes <= _FEW_CLASSES else "macro_f1"


def require_rankable(classes: int) -> None:
    if classes > MAX_RANKED_CLASSES:
        raise InputError(
            f"AUROC takes at most {MAX_RANKED_CLASSES} classes, not {classes:,}. Use macro_f1."
        )


def log_odds(logits: Tensor) -> Tensor:
    """Of each class. They rank examples as probabilities do, which round to 1 far sooner."""
    top, first = logits.max(-1, keepdim=True)
    shifted = logits - top
    others = shifted.scatter(-1, first, -torch.inf).logsumexp(-1, keepdim=True)
    rest = (1 + others.exp() - shifted.exp()).clamp_min(1).log()
    return (shifted - rest).scatter(-1, first, -others)


def dev_score(targets: Targets, blocks: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """By layer and seed, from dev's outputs (layers, seeds, rows, outputs) and labels."""
    gold = targets.dev
    if targets.metric not in ("auroc", "macro_f1"):
        return torch.stack([targets.score(*block).sum(-1) for block in blocks]).sum(0) / len(gold)
    present = gold.unique().tolist()
    if len(present) == 1:
        # Neither metric means anything then.
        return -torch.cat([targets.loss(*block) for block in blocks], -1).mean(-1)
    if targets.metric == "auroc":
        odds = torch.cat([log_odds(outputs) for outputs, _ in blocks], -2)
        by_class = [_auroc(odds[..., own], gold == own) for own in present]
    else:
        predicted = torch.cat([outputs.argmax(-1) for outputs, _ in blocks], -1)
        by_class = [_f1(predicted == own, gold == own) for own in present]
    return torch.stack(by_class).mean(0)


def _auroc(odds: Tensor, positive: Tensor) -> Tensor:
    own, others = odds[..., positive].contiguous(), odds[..., ~positive].sort().values.contiguous()
    beaten = torch.searchsorted(others, own) + torch.searchsorted(others, own, right=True)
    return beaten.float().mean(-1) / (2 * others.shape[-1])


def _f1(claimed: Tensor, positive: Tensor) -> Tensor:
    return 2 * (claimed & positive).sum(-1) / (claimed.sum(-1) + positive.sum())
