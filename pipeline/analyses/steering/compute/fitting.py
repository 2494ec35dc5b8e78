"""Fits the direction of an entry under `steer` at each of its layers, from a study's dump."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import task_examples
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.settings import resolve_layer
from pipeline.analyses.probing.stored import PROBE_RESULTS, probe_file, probes_folder
from pipeline.analyses.steering.compute.direction import (
    Direction,
    DirectionHeader,
    class_difference,
)
from pipeline.analyses.steering.settings import SteerOptions
from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.conversation import messages_of
from pipeline.tasks.stored import LABELS, TaskSummary, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import View, dump_folder

# Without `layers`, the candidates lie nearest to these shares of the model's depth.
DEFAULT_DEPTHS = (1 / 4, 1 / 2, 3 / 4)


class FittedDirections(NamedTuple):
    """One task's direction at each layer that is needed."""

    by_layer: dict[int, Direction]
    candidates: list[tuple[int, ...]]
    """Each is the layers that are steered at once."""
    toward: str
    away: str | None
    pooling: str
    warnings: list[str]


def fit_directions(settings: SteerOptions, test_prompts: Collection[str]) -> FittedDirections:
    """Fit the directions, on the examples that hold none of the test prompts."""
    dump = Dump(dump_folder(settings.model, settings.corpus, "sentence"))
    task = _find_task(settings)
    view = _find_view(settings, dump)
    examples, vectors = task_examples(dump, labels_folder(settings.corpus, "sentence"), task, view)
    classes = sorted(examples["label"].unique())
    toward = _choose_class(settings, classes)

    held_out = {messages_of(prompt)[-1].content for prompt in test_prompts}
    is_held_out = examples["text"].map(lambda text: _holds_any(text, held_out)).to_numpy(bool)
    rows = np.flatnonzero(~is_held_out)
    is_toward = examples["label"].to_numpy()[rows] == toward
    has_seen_tests = settings.direction == "probe" and is_held_out.any()
    if has_seen_tests or is_toward.all() or not is_toward.any():
        raise InputError(
            f"{is_held_out.sum():,} texts of '{settings.corpus}' hold prompts on which the "
            "direction is to be tested, so it cannot be fitted on them. Name another `source`."
        )
    warnings = []
    if is_held_out.any():
        warnings.append(
            f"{is_held_out.sum():,} texts of {settings.corpus} hold test prompts, so the direction "
            "was fitted without them."
        )

    probe = _load_probe(settings, view) if settings.direction == "probe" else None
    candidates = _candidates(settings, probe.layers if probe else vectors.layers, dump)
    directions = {}
    for layer in sorted({layer for layers in candidates for layer in layers}):
        along = probe_weights(probe.at(layer), toward) if probe else None
        header = DirectionHeader(
            method=settings.direction,
            toward=toward,
            examples=len(rows),
            origin=dump.manifest.origin(view),
            layer=layer,
        )
        try:
            vector = class_difference(vectors.read(layer, rows), is_toward, along)
        except InputError as error:
            raise InputError(f"At layer {layer}: {error} Name other `layers`.") from None
        directions[layer] = Direction(vector, header)
    others = [name for name in classes if name != toward]
    away = others[0] if len(others) == 1 else None
    return FittedDirections(directions, candidates, toward, away, view.pooling, warnings)


def probe_weights(probe: Probe, toward: str) -> NDArray:
    """Return the weights (width,) by which a linear probe of one layer favours one class."""
    classes = probe.header.classes or []
    if toward not in classes:
        raise InputError(f"The probe has no class '{toward}'. {suggest(toward, classes)}")
    weights = probe.weights[0]
    return np.asarray(weights[classes.index(toward)] - weights.mean(0))


def _holds_any(text: str, prompts: Collection[str]) -> bool:
    return any(message.content in prompts for message in messages_of(text))


def _find_task(settings: SteerOptions) -> TaskSummary:
    tasks = LABELS.read(labels_folder(settings.corpus, "sentence")).tasks
    tasks_by_name = {task.name: task for task in tasks}
    task = tasks_by_name.get(settings.task)
    if task is None:
        advice = suggest(settings.task, tasks_by_name)
        raise InputError(f"task: '{settings.corpus}' has no task '{settings.task}'. {advice}")
    if task.kind != "classification" or task.ranges > 1:
        raise InputError(
            f"task: a direction needs classes of texts or of single targets, and '{task.name}' has "
            "numbers or pairs of targets."
        )
    return task


def _find_view(settings: SteerOptions, dump: Dump) -> View:
    if RESIDUAL not in (dump.manifest.sites or [RESIDUAL]):
        raise InputError("Steering adds to the residual stream. Add `residual` to `embed.sites`.")
    poolings = dump.manifest.probe_poolings
    pooling = settings.pooling or ("mean" if "mean" in poolings else poolings[0])
    if pooling not in poolings:
        raise InputError(
            f"pooling: add '{pooling}' to `embed.pooling`. {suggest(pooling, poolings)}"
        )
    return View(RESIDUAL, pooling)


def _choose_class(settings: SteerOptions, classes: list[str]) -> str:
    if settings.toward is None and len(classes) == 2:
        return classes[1]
    if settings.toward is None or settings.toward not in classes:
        advice = suggest(settings.toward or "", classes)
        raise InputError(f"toward: name a class of '{settings.task}'. {advice}")
    return settings.toward


def _load_probe(settings: SteerOptions, view: View) -> Probe:
    """Load the first probe that the study saved for the task."""
    folder = probes_folder(settings.model, settings.corpus, "sentence")
    for task in PROBE_RESULTS.read(folder).tasks:
        if task.name == settings.task and task.view == view and task.kept:
            return Probe.load(folder / probe_file(task.file, next(iter(task.kept))))
    raise InputError(
        f"direction: no probe of '{settings.task}' was saved. See `probe.tasks` and `probe.keep`."
    )


def _candidates(
    settings: SteerOptions, available: Sequence[int], dump: Dump
) -> list[tuple[int, ...]]:
    """Check the candidates, or choose them from the layers that have a direction."""
    depth = dump.manifest.model.layers
    if not settings.layers:
        nearest = [
            min(available, key=lambda layer: abs(layer - share * depth) + (layer == 0))
            for share in DEFAULT_DEPTHS
        ]
        return [(layer,) for layer in dict.fromkeys(nearest)]
    candidates = []
    for numbers in settings.layers:
        layers = [resolve_layer(range(depth + 1), number) for number in numbers]
        for number, layer in zip(numbers, layers, strict=True):
            if layer not in available:
                key = "probe.keep" if settings.direction == "probe" else "embed.layers"
                raise InputError(
                    f"layers: there are directions at {layer_ranges(sorted(available))}, and not "
                    f"at {number}. See `{key}`."
                )
        candidates.append(tuple(sorted({layer for layer in layers if layer is not None})))
    return list(dict.fromkeys(candidates))
