"""`layerscope compare`: says, task by task, what an experiment changed.

`revisions.py` opens the versions, and `probing/scoring/versions.py` tests them. This prints.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pipeline.analyses.probing.scoring.versions import (
    IDENTICAL,
    PAIR_COLUMNS,
    UNCLEAR,
    UNPAIRED,
    Changes,
    compare_versions,
)
from pipeline.commands.own_outputs import require_free, write_output
from pipeline.commands.revisions import WORKSPACE, Version, experiments_of_head, open_version
from pipeline.errors import InputError
from pipeline.report.estimate import Estimate
from pipeline.report.export import csv_text
from pipeline.report.settings import ReportSettings
from pipeline.report.wording import join_with_and, metric_name, probe_name, view_name
from pipeline.runtime.terminal import count_of, printable, wrapped
from pipeline.store.params import Params, read_params

_HEADER = ("task", "metric", "before", "after", "difference (95%)", "verdict")
_LEGEND = (
    "Each score is at its chosen layer, or at those that the folds chose, on the same test rows. A "
    "verdict allows for the choice of layer, and is corrected for the number of tasks in its "
    "table. Unclear does not mean equal."
)
_STRICTER_TEST = "An interval marked * excludes zero, but the corrected test is stricter."


def compare_study_versions(
    names: Sequence[str], all_experiments: bool, output: Path | None
) -> None:
    """Prints how each later version differs from the first.

    Args:
        names: Experiments, git revisions or `workspace`. The first is HEAD unless it is given, and
            the second is the workspace.
        all_experiments: Whether to add every experiment that started from HEAD.
        output: A CSV file to write as well.
    """
    draws = ReportSettings.parse(read_params().get("report", {}), "report").draws
    base_name, *other_names = names or ["HEAD"]
    if all_experiments:
        other_names += [name for name in experiments_of_head() if name not in names]
        if not other_names:
            raise InputError("HEAD has no experiments. Make one with `dvc exp run -S KEY=VALUE`.")
    if output:
        require_free(output)

    tables = []
    with TemporaryDirectory(prefix="layerscope-compare-") as scratch:
        # All are opened first, so that a wrong name is refused before any work.
        base, *others = (
            open_version(name, Path(scratch, str(number)))
            for number, name in enumerate([base_name, *(other_names or [WORKSPACE])])
        )
        for other in others:
            changes = compare_versions(base.results, other.results, draws)
            print(*version_lines(base, other, changes), "", sep="\n")
            tables.append(changes.table.assign(before=base.name, after=other.name))
    table = pd.concat(tables)

    if table["p"].notna().any():
        has_mark = any(_excludes_zero_in_vain(row) for row in table.itertuples())
        print(wrapped(f"{_LEGEND} {_STRICTER_TEST}" if has_mark else _LEGEND))
    elif not names and not all_experiments and experiments_of_head():
        print("To compare the experiments with HEAD, run `layerscope compare --all`.")
    if output:
        columns = ["before", "after", *table.columns.drop(["before", "after"])]
        write_output(output, csv_text(table[columns]).encode())
        print(f"The table is {output}")


def version_lines(before: Version, after: Version, changes: Changes) -> Iterator[str]:
    """Yields what differs in the inputs, and then a table for each pair of sides."""
    yield printable(f"From {before.name} (before) to {after.name} (after)")
    differences = list(_param_differences(before.params, after.params))
    for line in differences or ["No params differ."]:
        yield wrapped(line, "  ")
    edited = [path for path, md5 in before.inputs.items() if after.inputs.get(path, md5) != md5]
    if edited:
        yield wrapped(f"The data or code differs in {', '.join(edited)}.", "  ")
    for label, names in (("before", changes.only_before), ("after", changes.only_after)):
        if names:
            yield wrapped(f"Probed only {label}, and not compared: {', '.join(names)}.", "  ")
    for _, rows in changes.table.groupby(PAIR_COLUMNS, sort=False):
        yield ""
        yield wrapped(_describe_pair(next(rows.itertuples())))
        yield from _pair_lines(rows)


def _param_differences(before: Params, after: Params) -> Iterator[str]:
    """Yields a line for each key whose value differs, such as `probe.l2: auto -> 0.1`."""
    old_values = _flattened(before)
    new_values = _flattened(after)
    for key in sorted(old_values | new_values):
        old = old_values.get(key, "(not set)")
        new = new_values.get(key, "(not set)")
        if old != new:
            yield f"{key}: {old} -> {new}"


def _flattened(params: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Writes each value as text, under its dotted key."""
    values: dict[str, str] = {}
    for key, value in params.items():
        if isinstance(value, dict):
            values |= _flattened(value, f"{prefix}{key}.")
        else:
            values[f"{prefix}{key}"] = _as_text(value)
    return values


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_text, value))}]"
    is_word = isinstance(value, str) and len(value.split()) == 1 and value == value.strip()
    return value if is_word else json.dumps(value, ensure_ascii=False, default=str)


def _describe_pair(row: Any) -> str:
    """Names the two sides of a table, as in "main: gpt2 (last) -> gpt2 (mean)"."""
    before = _describe_side(row.model_before, row.site_before, row.pooling_before, row.probe_before)
    after = _describe_side(row.model_after, row.site_after, row.pooling_after, row.probe_after)
    corpus = row.corpus if row.unit == "sentence" else f"the words of {row.corpus}"
    return f"{before} on {corpus}" if before == after else f"{before} -> {after} on {corpus}"


def _describe_side(model: str, site: str, pooling: str, probe: str) -> str:
    details = view_name(site, pooling)
    if probe != "linear":
        details += f", {probe_name(probe)}"
    return f"{model} ({details})"


def _pair_lines(rows: pd.DataFrame) -> Iterator[str]:
    """Yields the table of one pair's tested tasks, and sentences on its other tasks."""
    tested = rows[rows["p"].notna()]
    if len(tested):
        cells = [_HEADER, *(_cells(row) for row in tested.itertuples())]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for line in cells:
            padded = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
            yield f"  {'  '.join(padded)}".rstrip()
    identical = rows[rows["verdict"] == IDENTICAL]
    if len(identical):
        yield wrapped(f"The results are identical on {_name_tasks(identical, rows)}.", "  ")
    is_unpaired = rows["verdict"] == UNPAIRED
    for note, tasks in rows[is_unpaired].groupby("note", sort=False):
        yield wrapped(f"No pairing is possible on {_name_tasks(tasks, rows)}: {note}.", "  ")
    for note, tasks in rows[~is_unpaired & (rows["note"] != "")].groupby("note", sort=False):
        yield wrapped(f"On {_name_tasks(tasks, rows)}, {note}.", "  ")


def _name_tasks(some: pd.DataFrame, all_rows: pd.DataFrame) -> str:
    if len(some) == len(all_rows) > 3:
        return f"all {count_of(len(some), 'task')}"
    return join_with_and(some["task"])


def _cells(row: Any) -> tuple[str, ...]:
    """Writes one tested task under `_HEADER`."""
    before = Estimate(row.value_before, row.metric)
    after = Estimate(row.value_after, row.metric)
    difference = str(Estimate.from_row(row, "difference", is_difference=True))
    return (
        printable(row.task),
        metric_name(row.metric),
        f"{before} at {row.layer_before}",
        f"{after} at {row.layer_after}",
        difference.replace(" points", "") + ("*" if _excludes_zero_in_vain(row) else ""),
        row.verdict,
    )


def _excludes_zero_in_vain(row: Any) -> bool:
    """Tells whether an interval excludes zero although the corrected test gives no verdict."""
    return bool(row.verdict == UNCLEAR and (row.ci_low > 0 or row.ci_high < 0))
