"""The tasks about words, spans and pairs that are not simply a column of the corpus."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.corpora.sentence import Sentence
    from pipeline.tasks.task import Task

WORD_BUILDERS: Registry[Callable[[list["Sentence"]], "Task"]] = Registry(
    "pipeline.tasks",
    {
        "arc_label": "arcs:arc_label",
        "tree_distance": "structural:tree_distance",
        "word_depth": "structural:word_depth",
    },
)
