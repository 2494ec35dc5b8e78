"""What the report and the paper leave out in a private study, since they go to the remote."""

import re

import pandas as pd

from pipeline.analyses.probing.presentation.series import PLACE
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# A task with more classes than this may have words or phrases of the text as its classes.
_MOST_NAMED_CLASSES = 20
_TAG_TASKS = ("upos", "xpos", "deprel", "arc_label")
# Warnings of these kinds may name a task's classes.
_KINDS_WITH_CLASSES = ("labels", "skewed labels", "transfer")
# These pass on the notes of a file's reader, or why a task could not be built.
_KINDS_WITH_ROWS = (
    "fine-tuning", "surprisal", "intervention", "erasure", "skipped", "stray labels",
)  # fmt: skip
# A warning puts data in quotation marks, unless it lists classes.
_QUOTATION = re.compile(r"""(?<!\w)['"]|^Classes """)
_WITHHELD = "This warning may quote the private data. `open_study` has it, in the table `warnings`."


def shown_tables(study: StudyResults, tables: Tables) -> Tables:
    """The scores, and in a private study none of their quotations of its text."""
    if not study.private:
        return tables
    return tables | {
        "examples": tables["examples"][:0],
        "trees": tables["trees"][:0],
        "errors": with_nameable_classes(study, tables["errors"]).drop(columns="text"),
        "confusion": with_nameable_classes(study, tables["confusion"]),
        "warnings": _without_quotations(study, tables["warnings"]),
    }


def with_nameable_classes(study: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of those tasks whose classes may be shown. `table` has the columns `PLACE`."""
    if not study.private or table.empty:
        return table
    places = pd.MultiIndex.from_frame(table[PLACE])
    return table[~places.isin(_tasks_with_wordy_classes(study))]


def _tasks_with_wordy_classes(study: StudyResults) -> set[tuple[str, str, str]]:
    """The corpus, unit and name of each task whose classes may be pieces of the text."""
    tasks = set()
    for place, results in study.probes.items():
        for task in results.manifest.tasks:
            is_tagging = place.unit == "word" and task.name in _TAG_TASKS
            has_many = (task.classes or 0) > _MOST_NAMED_CLASSES
            if task.name == "WC" or (has_many and not is_tagging):
                tasks.add((place.corpus, place.unit, task.name))
    return tasks


def _without_quotations(study: StudyResults, warnings: pd.DataFrame) -> pd.DataFrame:
    wordy_tasks = {name for _, _, name in _tasks_with_wordy_classes(study)}
    names_words = warnings["kind"].isin(_KINDS_WITH_CLASSES) & warnings["task"].isin(wordy_tasks)
    has_quotation = warnings["message"].map(lambda message: bool(_QUOTATION.search(message)))
    quotes_rows = warnings["kind"].isin(_KINDS_WITH_ROWS) & has_quotation.astype(bool)
    messages = warnings["message"].mask(names_words | quotes_rows, _WITHHELD)
    return warnings.assign(message=messages).drop_duplicates()
