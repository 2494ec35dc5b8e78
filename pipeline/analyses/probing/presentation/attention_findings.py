"""Says when an attention probe learned no attention, so that its score is the linear probe's.

It starts as the linear probe of the mean, with a query of zeros, and stays so unless training does
better on held-out texts.
"""

from collections.abc import Iterator
from pathlib import Path

from safetensors import safe_open

from pipeline.analyses.probing.presentation.views import ModelView
from pipeline.analyses.probing.stored import PROBE_RESULTS, probe_file
from pipeline.errors import describe_layers
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults

_ATTENTION = "attention"


def describe_unchanged_attention(study: StudyResults, view: ModelView) -> Iterator[str]:
    """Gives a sentence for each task whose saved attention probe weighs all tokens alike."""
    results = study[PROBE_RESULTS][Place(view.model, view.corpus, view.unit)]
    for task in results.manifest.tasks:
        if task.view != (view.site, view.pooling) or _ATTENTION not in task.kept:
            continue
        file = results.folder / probe_file(task.file, _ATTENTION)
        layers = _layers_without_query(file, task.kept[_ATTENTION])
        if not layers:
            continue
        probe = "the first fold's attention probe" if task.folds else "the attention probe"
        yield (
            f"On {task.name}, training did not improve {probe} at {describe_layers(layers)}. There "
            "it weighs all tokens alike, and is the linear probe of their mean."
        )


def _layers_without_query(file: Path, layers: list[int]) -> list[int]:
    """Finds those of a saved probe's `layers` at which its query is all zeros."""
    with safe_open(file, "numpy") as tensors:
        queries = tensors.get_tensor("query")
    return [layer for layer, query in zip(layers, queries, strict=True) if not query.any()]
