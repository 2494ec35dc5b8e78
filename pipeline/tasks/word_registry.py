"""The word tasks that are not simply a column of the corpus, by their names in `words.tasks`.

A builder is a function from a list of sentences to a `Task` whose examples point at words, spans or
pairs of them. It raises `Unsupported` if the corpus cannot give its task. To add one, write it in
this folder and list it here as `module:function`.
"""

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
