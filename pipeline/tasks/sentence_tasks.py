"""All sentence-level tasks of a corpus."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

from pipeline.corpora.formats.senteval import ALTERED_LABELS
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest
from pipeline.evaluation.vetting import Unsupported
from pipeline.tasks.labelled import labelled_task
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.tasks.profile import profile_tasks
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.tasks.treebank import Treebank


def sentence_tasks(
    sentences: Iterable[Sentence], corpus: CorpusInfo, settings: TaskSettings
) -> TaskSet:
    """A labelled corpus gives a task a label; any other gives the built ones and the profile."""
    if not corpus.labels:
        return _built(Treebank(sentences, settings))
    rows: dict[str, Spool[Example]] = defaultdict(lambda: Spool(Example))
    for sentence in sentences:
        place = (sentence.document or "", sentence.split or "")
        known = tuple(sentence.labels.get(name, "") for name in corpus.covariates)
        for name, label in sentence.labels.items():
            altered = ALTERED_LABELS.get(name) == label
            rows[name].append(Example(sentence.text, label, *place, (), altered, known))
    senteval = "senteval" in corpus.formats
    regression, classification = corpus.regression, corpus.classification
    for name in chain(regression, classification):
        if name not in rows:
            raise InputError(f"The corpus has no label '{name}'. {suggest(name, rows)}")
    found = TaskSet()
    for name in _chosen(settings, sorted(corpus.labels, key=_paper_order)):
        values = (row.label for row in rows[name])
        numeric = not senteval and is_regression(name, values, regression, classification)
        kind = "regression" if numeric else "classification"
        task = labelled_task(name, rows.pop(name), kind, settings, senteval)
        found.add(replace(task, covariates=corpus.covariates))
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
        if name not in (*available, *BUILDERS):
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
    base = [entry.text for entry in islice(treebank, settings.cap)]
    found = TaskSet(unlabelled=base)
    for name in _chosen(settings, list(BUILDERS)):
        try:
            found.add(_with_alterations_marked(BUILDERS[name](treebank), treebank))
        except Unsupported as reason:
            found.skipped[name] = str(reason)
    for task in profile_tasks(islice(treebank, len(base)), base, settings.seed):
        found.add(task)
        found.profile.append(task.name)
    return found


def _with_alterations_marked(task: Task, treebank: Treebank) -> Task:
    """Any text that the corpus lacks was altered, so no builder has to say so."""
    marked = (
        example if treebank.holds(example.text) else example._replace(altered=True)
        for example in task.examples
    )
    return replace(task, examples=Spool(Example, marked))
