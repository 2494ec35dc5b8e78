"""Finding the probed task that a concept names, and the other tasks that are probed beside it."""

from typing import NamedTuple

from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probes_folder,
)
from pipeline.analyses.usage.settings import ConceptSettings
from pipeline.errors import InputError, suggest
from pipeline.store.results import Results, read_results
from pipeline.tasks.stored import STRUCTURAL


class TaskMatch(NamedTuple):
    """A probed task, with the unit and the results to which it belongs."""

    unit: str
    results: Results[ProbeManifest]
    task: ProbedTask


def find_task(settings: ConceptSettings, units: list[str]) -> TaskMatch:
    """Find the task to erase, among the probes' results in each of the model's `units`.

    Raises:
        InputError: If no task or several match, or the task has no label to erase.
    """
    matches = []
    for unit in units:
        if settings.unit in (unit, "auto"):
            folder = probes_folder(settings.model, settings.corpus, unit)
            results = read_results(folder, PROBE_RESULTS)
            matches += [TaskMatch(unit, results, task) for task in results.manifest.tasks]

    for key, attribute in (("task", "name"), ("site", "site"), ("pooling", "pooling")):
        wanted = getattr(settings, key)
        if wanted is None:
            continue
        available = list(dict.fromkeys(getattr(match.task, attribute) for match in matches))
        if wanted not in available:
            advice = suggest(wanted, available)
            if key == "task" and "word" not in units:
                advice += " Words need the model under `words.models`."
            raise InputError(
                f"{key}: {settings.model} was not probed on {settings.corpus} for the {key} "
                f"'{wanted}'. {advice}"
            )
        matches = [match for match in matches if getattr(match.task, attribute) == wanted]
    if len({match.unit for match in matches}) > 1:
        raise InputError(f"unit: '{settings.task}' is a task of sentences and of words. Say which.")

    # Mean pooling is preferred. Only there does erasing each token also erase the pooled vector.
    mean_pooled = [match for match in matches if match.task.pooling == "mean"]
    chosen = mean_pooled[0] if mean_pooled else matches[0]
    if chosen.task.kind in STRUCTURAL:
        raise InputError(
            f"task: '{settings.task}' is about whole trees, and has no label to erase."
        )
    if chosen.task.columns:
        raise InputError(
            f"task: '{settings.task}' is a joint label, which cannot be erased. List its columns "
            "under `label_columns` too, and name one of those."
        )
    return chosen


def find_other_tasks(erased: TaskMatch, names: tuple[str, ...]) -> list[ProbedTask]:
    """Find the named tasks, or "all", that were probed on the same vectors as the erased one.

    Trees and joint labels are left out.
    """
    tasks = {}
    for task in erased.results.manifest.tasks:
        if task.view == erased.task.view and task.kind not in STRUCTURAL and not task.columns:
            tasks[task.name] = task
    for name in names:
        if name != "all" and name not in tasks:
            raise InputError(f"others: no task '{name}' was probed. {suggest(name, tasks)}")
    del tasks[erased.task.name]
    return [task for name, task in tasks.items() if "all" in names or name in names]
