"""All sentence-level tasks of a corpus."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import chain, islice

from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, suggest
from pipeline.tasks import main_clause, surface, tree_shape
from pipeline.tasks.bigram_shift import bigram_shift
from pipeline.tasks.coordination import coordination_inversion
from pipeline.tasks.labelled import labelled_task
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.tasks.odd_man_out import odd_man_out
from pipeline.tasks.profile import profile_tasks
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task, TaskSet, Unsupported
from pipeline.tasks.treebank import Treebank

BUILDERS: dict[str, Callable[[Treebank], Task]] = {
    "SentLen": surface.sentence_length,
    "WC": surface.word_content,
    "TreeDepth": tree_shape.tree_depth,
    "TopConst": tree_shape.top_constituents,
    "BShift": bigram_shift,
    "Tense": main_clause.tense,
    "SubjNum": main_clause.subject_number,
    "ObjNum": main_clause.object_number,
    "SOMO": odd_man_out,
    "CoordInv": coordination_inversion,
}


def sentence_tasks(
    sentences: Iterable[Sentence],
    labelled: bool,
    settings: TaskSettings,
    *,
    senteval: bool = False,
    regression: Collection[str] = (),
    classification: Collection[str] = (),
) -> TaskSet:
    """A labelled corpus gives a task a label; any other gives the ten and the profile."""
    if not labelled:
        return _built(Treebank(sentences, settings))
    rows: dict[str, Spool[Example]] = defaultdict(lambda: Spool(Example))
    for sentence in sentences:
        for name, label in sentence.labels.items():
            rows[name].append(
                Example(sentence.text, label, sentence.document or "", sentence.split or "")
            )
    for name in chain(regression, classification):
        if name not in rows:
            raise InputError(f"The corpus has no label '{name}'. {suggest(name, rows)}")
    found = TaskSet()
    for name in _chosen(settings, sorted(rows, key=_paper_order)):
        values = (row.label for row in rows[name])
        numeric = not senteval and is_regression(name, values, regression, classification)
        kind = "regression" if numeric else "classification"
        found.add(labelled_task(name, rows.pop(name), kind, settings, keep_class_shares=senteval))
    if not found.tasks:
        reasons = " ".join(f"'{name}': {reason}." for name, reason in found.skipped.items())
        raise InputError(f"No label of the corpus can be probed. {reasons}")
    return found


def _paper_order(name: str) -> int:
    return SENTEVAL_TASKS.index(name) if name in SENTEVAL_TASKS else len(SENTEVAL_TASKS)


def _chosen(settings: TaskSettings, available: list[str]) -> list[str]:
    if "all" in settings.build:
        return available
    for name in settings.build:
        if name not in (*available, *SENTEVAL_TASKS):
            raise InputError(f"tasks.build: no task '{name}'. {suggest(name, available)}")
    return [name for name in available if name in settings.build]


def _built(treebank: Treebank) -> TaskSet:
    settings = treebank.settings
    if not treebank:
        raise InputError(
            f"The corpus has no sentence of {settings.min_words} to {settings.max_words} words. "
            "See `tasks.min_words` and `tasks.max_words`."
        )
    # Always embedded, so that switching the profile on reuses the dump.
    base = [entry.text for entry in islice(treebank, settings.max_examples)]
    found = TaskSet(unlabelled=base)
    for name in _chosen(settings, list(BUILDERS)):
        try:
            found.add(BUILDERS[name](treebank))
        except Unsupported as reason:
            found.skipped[name] = str(reason)
    for task in profile_tasks(islice(treebank, len(base)), base, settings.seed):
        found.add(task)
    return found
