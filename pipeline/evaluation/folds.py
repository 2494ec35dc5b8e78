"""The rows that each round of a probe trains, chooses and is tested on."""

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.evaluation.splits import Splits, split_groups

_INNER_SHARES = {"train": 0.875, "dev": 0.125}


def make_rounds(
    splits: NDArray, groups: NDArray, strata: NDArray, folds: int, seed: int = 0
) -> list[Splits[NDArray]]:
    """The fixed splits, or `folds` rounds that test each row once and keep groups whole."""
    if not folds:
        for name in Splits._fields:
            if name not in splits:
                raise InputError(f"No example is left in the {name} split.")
        return [Splits(*(np.flatnonzero(splits == name) for name in Splits._fields))]
    names, labels = np.array([str(group) for group in groups]), np.asarray(strata)
    shares = {str(fold): 1 / folds for fold in range(folds)}
    fold_of = np.array(split_groups(names.tolist(), labels.tolist(), seed, shares))
    rounds = []
    for fold in shares:
        rest = np.flatnonzero(fold_of != fold)
        inner = np.array(
            split_groups(names[rest].tolist(), labels[rest].tolist(), seed, _INNER_SHARES)
        )
        # With large groups the shares may leave dev empty; the smallest group then serves.
        if len(rest) and "dev" not in inner:
            members, sizes = np.unique(names[rest], return_counts=True)
            inner = np.where(names[rest] == members[sizes.argmin()], "dev", "train")
        rounds.append(
            Splits(rest[inner == "train"], rest[inner == "dev"], np.flatnonzero(fold_of == fold))
        )
    if not all(len(part) for rows in rounds for part in rows):
        raise InputError(
            f"{len(set(names))} documents, or other groups of examples, are too few for {folds} "
            "folds. A group is never divided."
        )
    return rounds
