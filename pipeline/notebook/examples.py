"""The labels, splits and groups that a caller gives beside an array of features."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.labels import MAX_MAGNITUDE, is_regression
from pipeline.corpora.split_names import split_named
from pipeline.errors import InputError
from pipeline.notebook.arguments import listed
from pipeline.stats.splitting.partition import shared_documents
from pipeline.stats.splitting.splits import complete_splits
from pipeline.stats.splitting.vetting import Caution, Unsupported, vet


class Given(NamedTuple):
    labels: Any
    split: Any
    groups: Any
    regression: bool | None


def task_table(
    given: Given, stack: NDArray, tests: bool = True
) -> tuple[pd.DataFrame, str, list[Caution]]:
    """A row for each example of `stack`, the kind of task, and what to warn of.

    Without `tests`, no test split is needed.
    """
    examples, values = stack.shape[1], as_series(given.labels, "labels", given.regression)
    names = ["train"] * examples if given.split is None else listed(given.split, "split")
    if not len(values) == len(names) == examples:
        counted = "" if given.split is None else f" and {len(names)} splits"
        raise InputError(f"There are {examples} examples, {len(values)} labels{counted}.")
    regression = regresses(values, given.regression)
    named = [split_named(str(name)) for name in names]
    if None in named:
        raise InputError(f"The split {names[named.index(None)]!r} is not train, dev or test.")
    for needed in ("train", "test") if tests and given.split is not None else ("train",):
        if needed not in named:
            raise InputError(f"No example is in the {needed} split.")
    labels = [str(float(value) if regression else value) for value in values]
    ids = [str(n) for n in range(examples)]
    if given.groups is not None:
        groups = _group_names(given.groups, examples)
    else:
        groups = _equal_vectors(stack) if given.split is None else ids
    strata = [""] * examples if regression else labels
    # One row in test keeps others from being taken out of train for it.
    extra = [] if tests or "test" in named else ["test"]
    splits = complete_splits([*named, *extra], groups + extra, strata + extra, seed=0)[0][:examples]
    rows = list(zip(ids, labels, splits, strict=True))
    if extra:
        rows += [(f"dev {id_}", label, "test") for id_, label, split in rows if split == "dev"]
    try:
        cautions = vet(rows, classification=not regression)
    except Unsupported as reason:
        raise InputError(f"The task cannot be probed: {reason}.") from None
    cautions += shared_documents(groups, splits)
    numbers = np.arange(examples)
    columns = {"split": splits, "group": groups, "label": labels, "text": ids}
    table = pd.DataFrame({"row": numbers, "sentence": numbers, **columns})
    return table, "regression" if regression else "classification", cautions


def as_series(values: Any, name: str, regression: bool | None = None) -> pd.Series:
    """One value an example. One-hot rows give the number, or the name, of their column."""
    classes = list(values.columns) if isinstance(values, pd.DataFrame) else None
    if classes is not None:
        values = values.to_numpy(object)
    elif hasattr(values, "toarray"):
        # scikit-learn's one-hot encoder gives a sparse matrix.
        values = values.toarray()
    rows = listed(values.tolist() if hasattr(values, "tolist") else values, name)
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    if not any(isinstance(row, list | dict | set) for row in rows):
        return pd.Series(rows)
    widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    if widths == {1}:
        return as_series([row[0] for row in rows], name)
    if regression:
        raise InputError("Regression needs one number for each example, and these have several.")
    if len(widths) > 1 or not all(map(_is_one_hot, rows)):
        raise InputError(
            f"{name} must have one value for each example, or be one-hot: a single 1 in each row."
        )
    return pd.Series([(classes or range(len(row)))[row.index(1)] for row in rows])


def _is_one_hot(row: Any) -> bool:
    return isinstance(row, list) and row.count(1) == 1 and row.count(0) == len(row) - 1


def regresses(values: pd.Series, regression: bool | None) -> bool:
    if (bad := values.isna() | values.isin([np.inf, -np.inf, ""])).any():
        raise InputError(f"Label {bad.idxmax()} is empty or not finite.")
    if regression is None:
        numbers = values.dtype.kind in "fiu" and is_regression("labels", map(str, values), (), ())
        regression = numbers and values.dtype.kind == "f"
        if numbers and not regression:
            message = f"{values.nunique()} whole numbers are taken as classes. See `regression`."
            warnings.warn(message, stacklevel=5)
    if regression and values.dtype.kind not in "fiub":
        raise InputError("Regression needs labels that are numbers.")
    if regression and (huge := values.astype(float).abs() > MAX_MAGNITUDE).any():
        raise InputError(f"Label {huge.idxmax()} is beyond ±{MAX_MAGNITUDE:g}.")
    return regression


def _group_names(groups: Any, examples: int) -> list[str]:
    values = as_series(groups, "groups")
    if len(values) != examples:
        raise InputError(f"There are {examples} examples and {len(values)} groups.")
    if values.isna().any():
        raise InputError(f"Group {values.isna().idxmax()} is empty.")
    return list(map(str, values))


def _equal_vectors(stack: NDArray) -> list[str]:
    """A repeated text shows as a repeated vector, and must not reach both train and test."""
    first: dict[int, int] = {}
    rows = range(stack.shape[1])
    return [str(first.setdefault(hash(stack[:, row].tobytes()), row)) for row in rows]
