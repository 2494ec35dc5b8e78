"""The tasks that are built from a corpus without labels, by their names in `tasks.build`.

A builder is a function from a `Treebank` to a `Task`. It raises `Unsupported` if the corpus cannot
give its task. To add one, write it in this folder and list it here as `module:function`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.tasks.task import Task
    from pipeline.tasks.treebank import Treebank

BUILDERS: Registry[Callable[["Treebank"], "Task"]] = Registry(
    "pipeline.tasks",
    {
        "SentLen": "surface:sentence_length",
        "WC": "surface:word_content",
        "TreeDepth": "tree_shape:tree_depth",
        "TopConst": "tree_shape:top_constituents",
        "BShift": "bigram_shift:bigram_shift",
        "Tense": "main_clause:tense",
        "SubjNum": "main_clause:subject_number",
        "ObjNum": "main_clause:object_number",
        "SOMO": "odd_man_out:odd_man_out",
        "CoordInv": "coordination:coordination_inversion",
    },
)
