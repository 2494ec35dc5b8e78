"""What the probes' tables leave out in a private study.

The names of classes are shown as a rule. But a task's classes can be words of the text, as with a
lemma, and naming those would quote the corpus. So would the numeric label of a single example, such
as someone's age or home.
"""

from collections.abc import Sequence

import pandas as pd

from pipeline.analyses.probing.presentation.series import PLACE
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report.privacy import withhold
from pipeline.store.study_results import StudyResults

# A task with more classes than this may have words or phrases of the text as its classes.
_MOST_NAMED_CLASSES = 20
# These tasks on a treebank's words have many classes, but all of them are tags.
_TAG_TASKS = ("upos", "xpos", "deprel", "arc_label")
# SentEval's word content task has words as its classes, however few they are.
_WORD_CONTENT_TASK = "WC"


def with_nameable_classes(study: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """Keeps the rows of those tasks whose classes may be shown. `table` has the columns `PLACE`."""
    if not study.private or table.empty:
        return table
    tasks = pd.MultiIndex.from_frame(table[PLACE])
    return table[~tasks.isin(_tasks_with_text_classes(study))]


def with_showable_labels(study: StudyResults, examples: pd.DataFrame) -> pd.DataFrame:
    """Keeps those single examples whose labels may be shown, which no regression's may."""
    examples = with_nameable_classes(study, examples)
    if not study.private or examples.empty:
        return examples
    tasks = pd.MultiIndex.from_frame(examples[PLACE])
    return examples[~tasks.isin(_regressions(study))]


def withhold_class_names(
    study: StudyResults, warnings: pd.DataFrame, kinds: Sequence[str]
) -> pd.DataFrame:
    """Withholds the warnings of these kinds about tasks whose classes may be pieces of the text."""
    names = {name for _, _, name in _tasks_with_text_classes(study)}
    return withhold(warnings, warnings["kind"].isin(kinds) & warnings["task"].isin(names))


def _regressions(study: StudyResults) -> set[tuple[str, str, str]]:
    """Gives the corpus, unit and name of each task whose labels are numbers."""
    tasks = set()
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            if task.kind == "regression":
                tasks.add((place.corpus, place.unit, task.name))
    return tasks


def _tasks_with_text_classes(study: StudyResults) -> set[tuple[str, str, str]]:
    """Gives the corpus, unit and name of each task whose classes may be pieces of the text."""
    tasks = set()
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            has_tags = place.unit == "word" and task.name in _TAG_TASKS
            has_many_classes = (task.classes or 0) > _MOST_NAMED_CLASSES
            if task.name == _WORD_CONTENT_TASK or (has_many_classes and not has_tags):
                tasks.add((place.corpus, place.unit, task.name))
    return tasks
