"""The table that `table: transfer` gives in an entry of `report.paper`."""

import pandas as pd

from pipeline.analyses.probing.presentation.series import chosen_layers, scored_layers
from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.analyses.transfer.stored import ABOVE_CHANCE, BELOW_CHANCE
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    INTERVALS_NOTE,
    TableContent,
    metrics_with_units,
    score_cells,
)
from pipeline.report.wording import capitalise_first, metric_name

_MARKS = {ABOVE_CHANCE: "*", BELOW_CHANCE: "†"}
_NOTE = (
    f"{INTERVALS_NOTE} * marks a score above chance, and † one below it, where the labels are read "
    "in reverse. On another corpus the probe must also stand out from random directions, after "
    "Benjamini-Hochberg correction."
)
_FOLDS_NOTE = (
    "On a probe's own corpus, each fold is scored at the layer that was chosen without its test "
    "rows, which need not be the layer that is named."
)


def transfer_paper_table(selection: Selection) -> TableContent:
    """Gives a section for each probe, a row for each tested corpus and a column for each metric."""
    rows = selection.tables["transfer"]
    if len(rows):
        rows = selection.select_metric(rows) if selection.settings.metric else quoted_scores(rows)
        rows = rows[rows["chosen"]]
    # Only the chosen layers are shown, so `layers` has no column to select by.
    rows = selection.select_rows(
        rows, "an entry under `transfer`", {"corpora": "tested_on", "layers": ""}
    )

    # The sections of one model stand together, and within them those of one task.
    rows = rows.sort_values(["model", "task"], key=_by_first_occurrence, kind="stable")
    rows = rows.assign(section=_section_titles(selection, rows), row=_row_names(selection, rows))
    rows = _with_columns(selection, rows)
    marks = [_MARKS.get(verdict, "") for verdict in rows["verdict"]]
    probes = "probes"
    if rows["task"].nunique() == 1:
        probes += f" of {selection.label(rows['task'].iloc[0])}"
    caption = (
        f"Test {metrics_with_units(rows)} of {probes} from corpus to corpus"
        f"{describe_scope(selection, rows)}."
    )
    note = _NOTE
    if any(scored_layers(row) != [row.layer] for row in rows.itertuples()):
        note += f" {_FOLDS_NOTE}"
    return TableContent(rows, "Tested on", {"Score": score_cells(rows, marks=marks)}, caption, note)


def _by_first_occurrence(column: pd.Series) -> pd.Series:
    return pd.Series(pd.factorize(column)[0], column.index)


def _with_columns(selection: Selection, rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `group`, the title of each row's column, which as a rule is its metric.

    If the sections differ in their metrics, a column for each would be mostly empty. They then
    share columns, as in "Accuracy / R²", and each section's title says which metrics it has.
    """
    metrics = rows["metric"].map(metric_name).map(capitalise_first)
    names = selection.name_rows(rows.assign(metric=metrics), "metric")
    by_section = names.groupby(rows["section"])
    positions = by_section.transform(_by_first_occurrence)
    titles = names.groupby(positions).transform(lambda shared: " / ".join(shared.unique()))
    if (titles == names).all():
        return rows.assign(group=titles)
    own_names = by_section.transform(lambda own: ", ".join(own.unique()))
    return rows.assign(group=titles, section=rows["section"] + ": " + own_names)


def _section_titles(selection: Selection, rows: pd.DataFrame) -> pd.Series:
    """Names each row's probe, as in "BERT: Trained on cities (truth), layer 8".

    What all the probes share is left to the caption.
    """
    corpora = selection.name_rows(rows, "trained_on", "task", "unit")
    titles = f"{selection.label('Trained on')} " + corpora
    series = selection.name_series(rows)
    if series.nunique() > 1:
        titles = series + ": " + titles
    layers = pd.Series([chosen_layers(row) for row in rows.itertuples()], rows.index)
    # The layer that went to other corpora is named, unless the section has none of them.
    is_other_corpus = rows["trained_on"] != rows["tested_on"]
    layers = layers.mask(is_other_corpus.groupby(titles).transform("any"), rows["layer"].map(str))
    return titles + f", {selection.label('layer')} " + layers


def _row_names(selection: Selection, rows: pd.DataFrame) -> list[str]:
    """Names each row's tested corpus, with its own name for the task if that differs."""
    corpora = selection.name_rows(rows, "tested_on")
    names = []
    for corpus, task, tested_task in zip(corpora, rows["task"], rows["tested_task"], strict=True):
        is_renamed = selection.label(tested_task) != selection.label(task)
        names.append(f"{corpus} ({selection.label(tested_task)})" if is_renamed else corpus)
    return names
