"""The faults in the entries under `transfer` that `layerscope check` can see from the labels.

The transfer stage runs last, after every model has been embedded and probed. This puts the tasks
through the stage's own checks beforehand.
"""

import pandas as pd

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.transfer.compute.matching import (
    check_classes,
    column_order,
    require_alike_tasks,
    respelled_classes,
)
from pipeline.analyses.transfer.compute.pairing import TaskPairing
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.commands.check_names import Corpora, CorpusNames, KnownTask, probed_units
from pipeline.corpora.settings import CorpusSettings
from pipeline.errors import InputError
from pipeline.store.params import Params


def require_fitting_transfers(params: Params, corpora: Corpora) -> None:
    """Refuses a transfer whose tasks or classes do not match.

    Args:
        params: They are valid, and have every group.
        corpora: Those that were read. An entry that needs a model's answers is let through.
    """
    options = {name: CorpusSettings.parse(entry) for name, entry in params["corpora"].items()}
    for tested, entry in params["transfer"].items():
        settings = TransferSettings.parse(entry)
        sources = []
        for name, corpus in options.items():
            is_named = name in settings.trained_on or "all" in settings.trained_on
            if is_named and name != tested and not corpus.trains_no_probe:
                sources.append(name)
        if not {tested, *sources} <= set(corpora):
            continue
        try:
            if options[tested].ordinary:
                _require_two_classes([corpora[name] for name in sources], settings, params)
            else:
                _check_entry(TaskPairing(tested, settings), sources, params, corpora)
        except InputError as error:
            raise InputError(f"transfer.{tested}: {error}") from None


def _require_two_classes(
    sources: list[CorpusNames], settings: TransferSettings, params: Params
) -> None:
    """Refuses an ordinary corpus that would set no probe's threshold."""
    for corpus in sources:
        for task in _probed_tasks(corpus, "sentence", ProbeSettings.parse(params["probe"])):
            if len(task.classes) == 2 and {"all", task.name} & set(settings.tasks):
                return
    raise InputError(
        "ordinary text sets the thresholds of probes of two classes. Name a corpus with such a "
        "task under `trained_on`, and do not leave the task out of `tasks`."
    )


def _check_entry(
    pairing: TaskPairing, sources: list[str], params: Params, corpora: Corpora
) -> None:
    """Pairs the tasks of one tested corpus with those of each source, and checks each pair."""
    probe_settings = ProbeSettings.parse(params["probe"])
    units = probed_units(params)
    tested = corpora[pairing.corpus]
    for source in sources:
        same_pairing = corpora[source].paired == tested.paired
        for unit in units:
            probed_tasks = _probed_tasks(corpora[source], unit, probe_settings)
            tested_tasks = list(tested.tasks_of([unit]).values())
            for probed, task in pairing.pair(source, probed_tasks, tested_tasks):
                is_probed = task in _probed_tasks(tested, unit, probe_settings)
                in_folds = is_probed and _has_folds(task, probe_settings, bool(params["finetune"]))
                try:
                    require_alike_tasks(probed, task, same_pairing)
                    _check_labels(probed, task, in_folds, pairing.settings)
                except InputError as error:
                    raise InputError(f"{probed.name}, from {source}: {error}") from None
        pairing.require_pair_from(source)
    pairing.require_all_named()


def _probed_tasks(corpus: CorpusNames, unit: str, settings: ProbeSettings) -> list[KnownTask]:
    """Lists the tasks that get a probe. `probe.tasks` selects only among those of sentences."""
    tasks = corpus.tasks_of([unit]).values()
    if unit == "word":
        return list(tasks)
    return [task for task in tasks if settings.wants_task(task.name, task.in_profile)]


def _has_folds(task: KnownTask, settings: ProbeSettings, has_tuned_models: bool) -> bool:
    """Tells whether a task will be tested in folds. With tuned models, `auto` means none."""
    if settings.folds != "auto":
        return bool(settings.folds)
    return settings.protocol != "paper" and not has_tuned_models and bool(task.auto_folds)


def _check_labels(
    probed: KnownTask, tested: KnownTask, in_folds: bool, settings: TransferSettings
) -> None:
    """Compares the columns of two joint labels, or the classes. Folds test every row."""
    if probed.columns:
        column_order(probed.columns, tested.columns)
    if probed.classes:
        spellings = respelled_classes(probed.classes, tested.classes)
        classes = tested.classes if in_folds else tested.test_classes
        labels = pd.Series([spellings[name] for name in classes])
        check_classes(probed.classes, labels, allow_others=settings.other_classes == "wrong")
