"""What the probes' tables leave out in a private study."""

from collections.abc import Sequence

import pandas as pd

from pipeline.analyses.probing.presentation.series import PLACE
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report.privacy import withhold
from pipeline.store.study_results import StudyResults

# A task with more classes than this may have words or phrases of the text as its classes.
_MOST_NAMED_CLASSES = 20
_TAG_TASKS = ("upos", "xpos", "deprel", "arc_label")


def with_nameable_classes(study: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of those tasks whose classes may be shown. `table` has the columns `PLACE`."""
    if not study.private or table.empty:
        return table
    places = pd.MultiIndex.from_frame(table[PLACE])
    return table[~places.isin(tasks_with_wordy_classes(study))]


def tasks_with_wordy_classes(study: StudyResults) -> set[tuple[str, str, str]]:
    """The corpus, unit and name of each task whose classes may be pieces of the text."""
    tasks = set()
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            is_tagging = place.unit == "word" and task.name in _TAG_TASKS
            has_many = (task.classes or 0) > _MOST_NAMED_CLASSES
            if task.name == "WC" or (has_many and not is_tagging):
                tasks.add((place.corpus, place.unit, task.name))
    return tasks


def withhold_class_names(
    study: StudyResults, warnings: pd.DataFrame, kinds: Sequence[str]
) -> pd.DataFrame:
    """Withholds the warnings of these kinds about tasks whose classes may be pieces of the text."""
    wordy_tasks = {name for _, _, name in tasks_with_wordy_classes(study)}
    return withhold(warnings, warnings["kind"].isin(kinds) & warnings["task"].isin(wordy_tasks))
