"""The tables below the findings, with every task and interval."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.probing.presentation.findings import (
    GROUP,
    TUNING,
    changes,
)
from pipeline.analyses.probing.presentation.series import (
    chosen_layers,
    first_probes,
    quoted_layers,
    series_names,
)
from pipeline.analyses.probing.stored import overall
from pipeline.analyses.probing.study import example_noun
from pipeline.report.estimate import Estimate
from pipeline.report.lines import margin_sides, sides
from pipeline.report.table import Cell, Table, models_by_row
from pipeline.report.wording import spoken
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_MODELS_SHOWN = "corpus task model_a model_b pooling metric difference ci_low ci_high q".split()
_ROWS_OPEN = 40


def task_tables(study: StudyResults, tables: Tables) -> Iterator[Table]:
    """Each task at its chosen layer, with what the MLP and tuning changed."""
    if tables["best_layers"].empty:
        return
    best, tests = first_probes(quoted_layers(tables)), overall(changes(study, tables))
    keys = [*GROUP, "task"]
    for (corpus, unit), own in best.groupby(["corpus", "unit"], sort=False):
        rows = list(own.itertuples())
        columns: dict[str, list[Any]] = {
            "Task": list(own["task"]),
            "Model": list(series_names(own)),
            "Layer": [*map(chosen_layers, rows)],
            "Score": [
                Cell(Estimate.from_row(r), names_metric=r.metric != "accuracy") for r in rows
            ],
            "Best baseline": [_baseline(row) for row in rows],
            "Margin over it": [Estimate.from_row(r, "margin", is_difference=True) for r in rows],
        }
        signs = {"Margin over it": margin_sides(own).to_numpy()}
        for comparison, title in (("mlp", "Gain from the MLP"), (TUNING, "Change from tuning")):
            found = own[keys].merge(tests[tests["comparison"] == comparison], "left", keys)
            if found["difference"].notna().any():
                columns[title] = [
                    Estimate.from_row(row, "difference", is_difference=True)
                    for row in found.itertuples()
                ]
                signs[title] = sides(
                    found.fillna({"significant": False, "difference": 0})
                ).to_numpy()
        # Where no layer reads the task, their order means nothing.
        tied_layers = own["tied_layers"].where(own["above_chance"], "not above chance")
        columns["Layers not shown to be worse"] = list(tied_layers)
        caption = (
            f"Each task on the {example_noun(study, corpus, unit)}s of {corpus}, at its chosen layer, "
            "with 95% intervals. A score is accuracy unless it is named. Blue is a gain that is "
            "shown, and orange a loss. Tests are corrected for the number of tasks, so an interval "
            "may exclude zero and not be marked."
        )
        if own["fold_layers"].any():
            caption += " Where several layers are named, each fold chose its own."
        if len(signs) > 1:
            caption += " Gains and changes are means over layers 1 and up."
        table = Table(
            "best_layers",
            caption,
            pd.DataFrame(columns),
            models_by_row(own),
            folded=len(own) > _ROWS_OPEN,
        )
        for title, verdicts in signs.items():
            table.mark(title, verdicts)
        yield table


def model_tables(tables: Tables) -> Iterator[Table]:
    tests = tables["comparisons"].query("comparison == 'models' and scope == 'best'")
    if len(tests := tests[tests["pooling_a"] == tests["pooling_b"]]):
        rows = tests.rename(columns={"pooling_a": "pooling"})[_MODELS_SHOWN]
        caption = (
            "Model A less model B, each at its chosen layer. The interval allows for that choice."
        )
        table = Table.of_scores("comparisons", caption, rows, folded=True)
        table.mark("Difference (95% interval)", sides(tests))
        yield table


def _baseline(row: Any) -> Cell | str:
    if pd.isna(row.baseline):
        return (
            Cell(Estimate.from_row(row, "chance"), remark="chance")
            if np.isfinite(row.chance)
            else ""
        )
    return Cell(Estimate.from_row(row, "baseline_value"), remark=spoken(row.baseline))
