"""Chooses the rows of a dump that are measured, and divides them into the jackknife's parts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.geometry.compute.replicates import Division
from pipeline.analyses.geometry.settings import GeometrySettings
from pipeline.analyses.geometry.stored import JACKKNIFE_PARTS
from pipeline.tasks.stored import LABELS, natural_rows, read_task
from pipeline.vectors.dump import Dump


class Sample(NamedTuple):
    """The same rows serve every model and layer, so that layers can be compared pair by pair."""

    rows: NDArray
    division: Division
    splits_groups: bool
    """Whether there were too few documents or other groups to keep each in one part."""


def draw_sample(dumps: Sequence[Dump], labels: Path, settings: GeometrySettings) -> Sample:
    """Draws up to `max_rows` unaltered texts or words, among those that every model has embedded.

    Rows of one document resemble each other. They share a part, or intervals would be too narrow.

    Args:
        dumps: Each model's dump of one corpus and unit.
        labels: The folder of that corpus's tasks, which know each row's document.
        settings: Those of the corpus's entry.
    """
    random = np.random.default_rng(settings.seed)
    candidates = natural_rows(labels)
    for dump in dumps:
        candidates = candidates[dump.has_vector()[candidates]]
    rows = np.sort(random.permutation(candidates)[: settings.max_rows])

    sentences = dumps[0].index("sentence").to_numpy()
    groups = _groups(sentences, labels)[rows]
    splits_groups = len(np.unique(groups)) < JACKKNIFE_PARTS
    if splits_groups:
        groups = sentences[rows]
    return Sample(rows, Division(groups, _deal_into_parts(groups, random)), splits_groups)


def _groups(sentences: NDArray, labels: Path) -> NDArray:
    """Names the document or other group of each row of a dump, given each row's sentence."""
    # A sentence that is in no task is a group of its own.
    group_of_sentence = np.arange(sentences.max(initial=0) + 1, dtype=np.int64)
    for task in LABELS.read(labels).tasks:
        examples = read_task(labels, task)
        group_of_sentence[sentences[examples["row"]]] = examples["group_digest"]
    return group_of_sentence[sentences]


def _deal_into_parts(groups: NDArray, random: np.random.Generator) -> NDArray:
    """Gives each row a part. Whole groups go, in random order, to the part that is smallest."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    part_sizes = np.zeros(JACKKNIFE_PARTS, np.int64)
    part_of_group = np.zeros(len(sizes), np.int64)
    for group in random.permutation(len(sizes)):
        part_of_group[group] = part_sizes.argmin()
        part_sizes[part_of_group[group]] += sizes[group]
    return part_of_group[group_of_row]
