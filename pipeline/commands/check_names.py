"""Holds the names of tasks and classes in the params against the corpora, for `layerscope check`.

A run meets a wrong name late, or only skips it, because each stage sees one corpus. `check` has
read them all. It refuses a name that none has, and offers those that there are.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from pipeline.analyses.components.settings import ComponentSettings
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.usage.settings import ConceptSettings, InterventionSettings
from pipeline.errors import InputError, suggest
from pipeline.stats.splitting.folds import suited_folds
from pipeline.store.params import Params
from pipeline.tasks.names import PROFILE_TASKS
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.task import Task, TaskSet
from pipeline.tasks.word_registry import WORD_BUILDERS


def _auto_folds(task: Task) -> int:
    """Returns the number of folds that `probe.folds: auto` will take, or 0 for none."""
    if "test" not in task.made_splits:
        return 0
    rows = [(example.split, example.group, example.label) for example in task.examples]
    splits, groups, labels = np.array(rows, object).T
    classes = labels if task.kind == "classification" else None
    return suited_folds(splits, groups, classes, needs_groups=not task.random_groups)


class KnownTask(NamedTuple):
    """What an erasure, a steering direction or a transfer needs to know of a task."""

    name: str
    kind: str
    classes: list[str]
    """Empty unless it is a classification."""
    test_classes: list[str]
    """Those of `classes` that the test split has."""
    columns: list[str]
    """Empty unless it is a joint label."""
    ranges: int
    """How many ranges of words each example points at."""
    auto_folds: int
    in_profile: bool

    @classmethod
    def of(cls, task: Task, in_profile: bool) -> Self:
        """Sums up a task, so that its examples need not be kept."""
        cells = set()
        if task.kind == "classification":
            cells = {(example.label, example.split) for example in task.examples}
        return cls(
            name=task.name,
            kind=task.kind,
            classes=sorted({label for label, _ in cells}),
            test_classes=sorted(label for label, split in cells if split == "test"),
            columns=task.columns,
            ranges=next((len(example.ranges) for example in task.examples), 0),
            auto_folds=_auto_folds(task),
            in_profile=in_profile,
        )

    @property
    def is_joint(self) -> bool:
        return bool(self.columns)


@dataclass
class CorpusNames:
    """The names that one corpus gives a meaning to."""

    labels: list[str] = field(default_factory=list)
    """Its labels of whole sentences."""
    paired: bool = False
    """Whether it holds pairs of texts."""
    word_labels: list[str] = field(default_factory=list)
    """What `words.tasks` may name, beside the builders."""
    tasks: dict[str, dict[str, KnownTask]] = field(default_factory=dict)
    """By unit, the tasks that the params have it build."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By the name of a task, why it cannot be built."""

    def add(self, unit: str, task_set: TaskSet) -> None:
        """Notes the tasks of sentences, or those of words."""
        self.skipped |= task_set.skipped
        self.tasks[unit] = {}
        for task in task_set.tasks:
            self.tasks[unit][task.name] = KnownTask.of(task, task.name in task_set.profile)

    def tasks_of(self, units: Iterable[str]) -> dict[str, KnownTask]:
        """Returns the tasks of these units by name."""
        tasks: dict[str, KnownTask] = {}
        for unit in units:
            tasks |= self.tasks.get(unit, {})
        return tasks


Corpora = Mapping[str, CorpusNames]


def probed_units(params: Params) -> list[str]:
    """Lists the units that get probes. Words do only if a model is named for them."""
    return ["sentence", "word"] if params["words"]["models"] else ["sentence"]


def require_known_names(params: Params, corpora: Corpora) -> None:
    """Refuses every name of a task or a class that the corpora lack.

    Args:
        params: They are valid, and have every group.
        corpora: Those that were read. Answers that a model has yet to give are not among them, and
            a name that might be theirs is let through.
    """
    problems: list[str] = []
    if corpora and len(corpora) == len(params["corpora"]):
        problems += _unknown_sentence_tasks(params, corpora)
        problems += _unknown_word_tasks(params, corpora)
    problems += _unfit_steering(params, corpora)
    problems += _unfit_concepts(params, corpora)
    problems += _unknown_tasks_of_entries(params, corpora)
    if problems:
        raise InputError("In params.yaml:\n" + "\n".join(dict.fromkeys(problems)))


def _unknown_sentence_tasks(params: Params, corpora: Corpora) -> Iterator[str]:
    """Checks the keys that name tasks of sentences, in any corpus."""
    labels = [label for corpus in corpora.values() for label in corpus.labels]
    word_labels = [label for corpus in corpora.values() for label in corpus.word_labels]
    known = labels
    if not all(corpus.labels for corpus in corpora.values()):
        known = [*labels, *BUILDERS, *PROFILE_TASKS]
    names_by_key = {
        "tasks.build": [
            name for name in TaskSettings.parse(params["tasks"]).build if name != "none"
        ],
        "probe.tasks": list(ProbeSettings.parse(params["probe"]).tasks),
    }
    for name, entry in params["patch"].items():
        names_by_key[f"patch.{name}.tasks"] = list(PatchSettings.parse(entry).tasks)
    for key, names in names_by_key.items():
        for name in names:
            if name == "all" or name in known:
                continue
            advice = suggest(name, dict.fromkeys(known))
            if name in word_labels:
                advice = "It labels words, so it goes under `words.tasks`."
            yield f"{key}: no task '{name}'. {advice}"


def _unknown_word_tasks(params: Params, corpora: Corpora) -> Iterator[str]:
    labels = [label for corpus in corpora.values() for label in corpus.labels]
    word_labels = sorted({label for corpus in corpora.values() for label in corpus.word_labels})
    for name in WordSettings.parse(params["words"]).tasks:
        if name in ("all", *word_labels, *WORD_BUILDERS):
            continue
        if name in labels:
            others = f" The labels of words are: {', '.join(word_labels)}." if word_labels else ""
            yield (
                f"words.tasks: '{name}' is not a label of each word. It has one value for a text "
                f"or its target, and is probed without this key. See `probe.tasks`.{others}"
            )
        elif word_labels:
            yield f"words.tasks: no task '{name}'. {suggest(name, [*word_labels, *WORD_BUILDERS])}"
        else:
            yield f"words.tasks: no task '{name}', since no corpus has a label for each word."


def _missing_task(key: str, name: str, corpus: CorpusNames, known: Iterable[str]) -> str:
    if name in corpus.skipped:
        return f"{key}: '{name}' is skipped: {corpus.skipped[name]}."
    return f"{key}: the corpus has no such task as '{name}'. {suggest(name, known)}"


def _unknown_class(key: str, toward: str | None, task: KnownTask) -> Iterator[str]:
    """Checks the class to steer toward. Of two classes it may be left out."""
    if toward not in task.classes and (toward is not None or len(task.classes) != 2):
        cause = "name a class to steer toward" if toward is None else f"no class '{toward}'"
        yield f"{key}.toward: {cause}. {suggest(toward or '', task.classes)}"


def _unfit_steering(params: Params, corpora: Corpora) -> Iterator[str]:
    for name, entry in params["steer"].items():
        settings = SteerSettings.parse(entry)
        corpus = corpora.get(settings.corpus)
        if corpus is None:
            continue
        key = f"steer.{name}"
        tasks = corpus.tasks_of(["sentence"])
        if settings.task not in tasks:
            yield _missing_task(f"{key}.task", settings.task, corpus, tasks)
        elif not tasks[settings.task].classes:
            yield f"{key}.task: a direction needs classes, and '{settings.task}' has numbers."
        else:
            yield from _unknown_class(key, settings.toward, tasks[settings.task])


def _unfit_concepts(params: Params, corpora: Corpora) -> Iterator[str]:
    """Checks each entry under `concepts`, and the interventions that steer by it."""
    word_models = WordSettings.parse(params["words"]).models
    for name, entry in params["concepts"].items():
        settings = ConceptSettings.parse(entry)
        corpus = corpora.get(settings.corpus)
        if corpus is None:
            continue
        key = f"concepts.{name}"
        units = ["sentence", "word"] if settings.model in word_models else ["sentence"]
        tasks = corpus.tasks_of(unit for unit in units if settings.unit in (unit, "auto"))
        for other in settings.others:
            if other != "all" and other not in tasks:
                yield _missing_task(f"{key}.others", other, corpus, tasks)
            elif other != "all" and tasks[other].is_joint:
                yield f"{key}.others: '{other}' is a joint label, and those are not probed here."
        task = tasks.get(settings.task)
        if task is None:
            needs_model = "word" not in units and settings.task in corpus.word_labels
            advice = " Words need the model under `words.models`." if needs_model else ""
            yield _missing_task(f"{key}.task", settings.task, corpus, tasks) + advice
        elif task.is_joint:
            yield f"{key}.task: '{settings.task}' is a joint label, which cannot be erased."
        elif task.classes:
            for run, run_entry in params["interventions"].items():
                options = InterventionSettings.parse(run_entry)
                if options.concept == name and options.steer:
                    yield from _unknown_class(f"interventions.{run}", options.toward, task)


def _unknown_tasks_of_entries(params: Params, corpora: Corpora) -> Iterator[str]:
    """Checks `tasks` in the entries that are named after a corpus."""
    units = probed_units(params)
    entries = []
    for name, entry in params["components"].items():
        entries.append((f"components.{name}", [name], ComponentSettings.parse(entry).tasks))
    for name, entry in params["transfer"].items():
        settings = TransferSettings.parse(entry)
        sources = params["corpora"] if "all" in settings.trained_on else settings.trained_on
        entries.append((f"transfer.{name}", [name, *sources], settings.tasks))
    for key, corpus_names, names in entries:
        if not set(corpus_names) <= set(corpora):
            continue
        known: dict[str, KnownTask] = {}
        for corpus_name in corpus_names:
            known |= corpora[corpus_name].tasks_of(units)
        for name in names:
            if name != "all" and name not in known:
                yield _missing_task(f"{key}.tasks", name, corpora[corpus_names[0]], known)
