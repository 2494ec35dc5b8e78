"""Turns the labels, splits and groups that a caller gives beside features into a task's table.

The table has the columns that the probes need of a stored task, so the API and the pipeline share
the code that follows. There are no texts here, so an example's number stands in for its text.
"""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.labels import MAX_MAGNITUDE, is_regression
from pipeline.corpora.split_names import split_from_name
from pipeline.errors import InputError
from pipeline.notebook.arguments import as_list
from pipeline.stats.splitting.partition import shared_documents
from pipeline.stats.splitting.splits import complete_splits
from pipeline.stats.splitting.vetting import Caution, Unsupported, vet
from pipeline.store.joint_label import join_numbers
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import origin_and_layers
from pipeline.vectors.stored import Origin


class ExampleArguments(NamedTuple):
    """The caller's arguments that describe the examples, before they are checked."""

    labels: Any
    """One value for each example, or one-hot rows, or the rows of numbers of a joint label."""
    split: Any
    """The name of each example's split, or None to have the splits made."""
    groups: Any
    """The group of each example, such as its document, or None."""
    regression: bool | None
    """Whether the labels are numbers to regress, or None to tell from the labels."""


class TaskTable(NamedTuple):
    """The examples of a task that was given as arrays."""

    table: pd.DataFrame
    """One row for each example, with `row`, `sentence`, `split`, `group`, `label` and `text`."""
    kind: str
    """Either "classification" or "regression"."""
    cautions: list[Caution]
    """What the caller should be warned of."""
    columns: list[str]
    """The names of a joint label's columns."""


def task_table(given: ExampleArguments, stack: NDArray, tests: bool = True) -> TaskTable:
    """Check the labels, splits and groups, and make any split that is missing.

    Args:
        given: The caller's arguments.
        stack: The features, as (layers, examples, width).
        tests: Whether the probe will be tested. If not, no test split is needed or made.

    Raises:
        InputError: If the arguments do not fit the features, or the task cannot be learned.
    """
    example_count = stack.shape[1]
    values = as_labels(given.labels, given.regression)
    split_names = (
        ["train"] * example_count if given.split is None else as_list(given.split, "split")
    )
    if not len(values) == len(split_names) == example_count:
        of_splits = "" if given.split is None else f" and {len(split_names)} splits"
        raise InputError(f"There are {example_count} examples, {len(values)} labels{of_splits}.")
    columns = []
    if isinstance(values, pd.DataFrame):
        columns = list(values.columns)
        regression = True
        labels = [join_numbers(row) for row in values.to_numpy()]
    else:
        regression = decide_regression(values, given.regression)
        labels = [str(float(value) if regression else value) for value in values]
    given_splits = _standard_splits(split_names, needs_test=tests and given.split is not None)

    ids = [str(number) for number in range(example_count)]
    if given.groups is not None:
        groups = _group_names(given.groups, example_count)
    elif given.split is None:
        groups = _group_equal_vectors(stack)
    else:
        groups = ids

    strata = [""] * example_count if regression else labels
    without_test = not tests and "test" not in given_splits
    splits = _make_missing_splits(given_splits, groups, strata, without_test)
    cautions = _vet_examples(ids, labels, splits, regression, without_test, columns)
    cautions += shared_documents(groups, splits)

    numbers = np.arange(example_count)
    table = pd.DataFrame(
        {
            "row": numbers,
            "sentence": numbers,
            "split": splits,
            "group": groups,
            "label": labels,
            "text": ids,
        }
    )
    return TaskTable(table, "regression" if regression else "classification", cautions, columns)


def _standard_splits(names: list[Any], needs_test: bool) -> list[str]:
    """Translate the caller's names of splits, such as "validation", to train, dev and test."""
    splits = []
    for name in names:
        split = split_from_name(str(name))
        if split is None:
            raise InputError(f"The split {name!r} is not train, dev or test.")
        splits.append(split)
    if "train" not in splits:
        raise InputError("No example is in the train split.")
    if needs_test and "test" not in splits:
        raise InputError("No example is in the test split.")
    return splits


def _make_missing_splits(
    given_splits: list[str], groups: list[str], strata: list[str], without_test: bool
) -> list[str]:
    """Carve the missing splits out of train, keeping groups whole, and return each one's split."""
    # A placeholder in test keeps real examples from being taken out of train for that split.
    placeholder = ["test"] if without_test else []
    splits, _ = complete_splits(
        given_splits + placeholder, groups + placeholder, strata + placeholder, seed=0
    )
    return splits[: len(given_splits)]


def _vet_examples(
    ids: list[str],
    labels: list[str],
    splits: list[str],
    regression: bool,
    without_test: bool,
    columns: list[str],
) -> list[Caution]:
    """Refuse a task that cannot be learned, and return what would skew its scores."""
    rows = list(zip(ids, labels, splits, strict=True))
    if without_test:
        # `vet` insists on a test split, so copies of the dev examples stand in for one.
        rows += [(f"dev {id_}", label, "test") for id_, label, split in rows if split == "dev"]
    try:
        return vet(rows, classification=not regression, columns=columns)
    except Unsupported as reason:
        raise InputError(f"The task cannot be probed: {reason}.") from None


class LabelledLayer(NamedTuple):
    """One layer's vectors (examples, width), their labels, and where they are from if known."""

    vectors: NDArray
    labels: pd.Series
    origin: Origin | None
    layer: int | None


def one_layer_with_labels(
    features: Any, labels: Any, subject: str, regression: bool | None = None
) -> LabelledLayer:
    """Check the arguments of a call that fits something to one layer, which `subject` names."""
    origin, layers = origin_and_layers(features)
    array = finite_array(features, "features", (2, 3))
    values = as_series(labels, "labels", regression)
    if array.ndim == 3 and len(array) > 1:
        raise InputError(
            f"{subject} is of one layer, and these features have {len(array)}. Give it "
            "features[layer], of shape (examples, width)."
        )
    array = array.reshape(array.shape[-2:])
    if len(values) != len(array):
        raise InputError(f"There are {len(array)} examples and {len(values)} labels.")
    return LabelledLayer(array, values, origin, layers[0] if layers else None)


def as_labels(labels: Any, regression: bool | None) -> pd.Series | pd.DataFrame:
    """Bring a probe's labels into one value for each example, or the columns of a joint label.

    Rows of several numbers are a joint label. Rows of only zeros and ones are taken to mark
    classes, unless `regression` is true.

    Raises:
        InputError: If the labels have neither form, or a joint label lacks a number.
    """
    rows, names = _as_rows(labels, "labels")
    # A pair such as (48.85, 2.35) is numbers, though any other tuple may name a class.
    if regression or (regression is None and any(map(_is_tuple_of_floats, rows))):
        rows = [list(row) if isinstance(row, tuple) else row for row in rows]
    widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    if len(widths) != 1 or min(widths) < 2 or regression is False:
        return _one_value_each(rows, names, "labels", regression)
    marks_classes = all(row.count(0) + row.count(1) == len(row) for row in rows)
    if marks_classes and not regression:
        return _one_value_each(rows, names, "labels", regression)

    columns = [str(name) for name in names or range(min(widths))]
    if len(set(columns)) < len(columns):
        raise InputError("The columns of the labels need different names.")
    for example, row in enumerate(rows):
        for column, value in zip(columns, row, strict=True):
            if not (isinstance(value, Real) and abs(float(value)) <= MAX_MAGNITUDE):
                raise InputError(
                    "labels must have one value for each example, or be one-hot, or be rows of "
                    f"finite numbers. Label {example} has {value!r} in column {column}."
                )
    return pd.DataFrame(rows, columns=columns, dtype=float)


def as_series(values: Any, name: str, regression: bool | None = None) -> pd.Series:
    """Bring labels or groups into the form of one value for each example.

    Args:
        values: A list, array, tensor, Series, DataFrame or sparse matrix. It has one value for each
            example, or one column, or one-hot rows. A one-hot row gives the number of its column,
            or in a DataFrame the name.
        name: What a message calls the argument.
        regression: If true, rows of several numbers are refused, even if they are one-hot.
    """
    return _one_value_each(*_as_rows(values, name), name, regression)


def _as_rows(values: Any, name: str) -> tuple[list[Any], list[Any] | None]:
    """Return each example's value or list of values, and the names of a DataFrame's columns."""
    column_names = None
    if isinstance(values, pd.DataFrame):
        column_names = list(values.columns)
        values = values.to_numpy(object)
    elif hasattr(values, "toarray"):
        # scikit-learn's one-hot encoder gives a sparse matrix.
        values = values.toarray()
    if hasattr(values, "tolist"):
        values = values.tolist()
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in as_list(values, name)]
    return rows, column_names


def _one_value_each(
    rows: list[Any], column_names: list[Any] | None, name: str, regression: bool | None
) -> pd.Series:
    """Do the work of `as_series` on what `_as_rows` gave."""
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
    hot_columns = [row.index(1) for row in rows]
    if column_names:
        return pd.Series([column_names[column] for column in hot_columns])
    return pd.Series(hot_columns)


def _is_tuple_of_floats(row: Any) -> bool:
    return isinstance(row, tuple) and any(isinstance(value, float) for value in row)


def _is_one_hot(row: Any) -> bool:
    """Tell whether this is a list with a single 1, and otherwise only zeros."""
    return isinstance(row, list) and row.count(1) == 1 and row.count(0) == len(row) - 1


def decide_regression(values: pd.Series, regression: bool | None) -> bool:
    """Check the labels, and decide whether they are numbers to regress or classes.

    Args:
        values: One label for each example.
        regression: The caller's choice. Without one, floats are regressed if a corpus with these
            labels would be. Integers are classes, with a warning where a corpus would regress them.

    Raises:
        InputError: If a label is missing, or cannot be regressed although it should be.
    """
    is_missing = values.isna() | values.isin([np.inf, -np.inf, ""])
    if is_missing.any():
        raise InputError(f"Label {is_missing.idxmax()} is empty or not finite.")

    # NumPy's kinds are f for floats, i and u for integers, and b for booleans.
    dtype_kind = values.dtype.kind
    if regression is None:
        looks_continuous = dtype_kind in "fiu" and is_regression("labels", map(str, values), (), ())
        regression = looks_continuous and dtype_kind == "f"
        if looks_continuous and not regression:
            message = f"{values.nunique()} whole numbers are taken as classes. See `regression`."
            warnings.warn(message, stacklevel=5)

    if regression:
        if dtype_kind not in "fiub":
            raise InputError("Regression needs labels that are numbers.")
        is_too_large = values.astype(float).abs() > MAX_MAGNITUDE
        if is_too_large.any():
            raise InputError(f"Label {is_too_large.idxmax()} is beyond ±{MAX_MAGNITUDE:g}.")
    return regression


def _group_names(groups: Any, example_count: int) -> list[str]:
    """Check that every example has a group, and return the groups as strings."""
    values = as_series(groups, "groups")
    if len(values) != example_count:
        raise InputError(f"There are {example_count} examples and {len(values)} groups.")
    if values.isna().any():
        raise InputError(f"Group {values.isna().idxmax()} is empty.")
    return [str(value) for value in values]


def _group_equal_vectors(stack: NDArray) -> list[str]:
    """Put the examples that have the same features into one group, named after the first of them.

    A repeated text shows as a repeated vector, and must not reach both train and test.
    """
    first_by_digest: dict[int, int] = {}
    groups = []
    for example in range(stack.shape[1]):
        digest = hash(stack[:, example].tobytes())
        groups.append(str(first_by_digest.setdefault(digest, example)))
    return groups
