"""Layerscope in a notebook. These names are public, and run the same code as the stages.

`model` is a hub id or a folder. Bad input raises `InputError`, a `ValueError`.

`interventions` maps a layer, or a pair such as ("mlp", 3), to an eraser, to a vector that is added
to the states, or to a function of one sentence's states (1, tokens, width). A direction's
`add(strength)` or `ablate()` may stand there too, or in place of the whole mapping.

Your own probe is written with `Kind`, `Solution`, `affine` and `Basis`, and your own measure of
similarity with `Measure` and `Undefined`.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pipeline.analyses.generation.notebook.calls import generate
from pipeline.analyses.patching.notebook.calls import patch
from pipeline.analyses.probing.notebook.calls import fit_probe, load_probe, probe
from pipeline.analyses.similarity.notebook.calls import cka, pwcca, rsa, similarity, svcca
from pipeline.analyses.steering.notebook.calls import fit_direction, load_direction
from pipeline.analyses.surprisal.notebook.calls import (
    logit_lens,
    minimal_pairs,
    run_suite,
    surprisal,
)
from pipeline.analyses.usage.notebook.calls import fit_eraser
from pipeline.errors import InputError
from pipeline.notebook.calls import PathArgument, embed, embed_tokens, embed_words, read_corpus

if TYPE_CHECKING:
    from pipeline.analyses.public_study import Study

__all__ = [
    "InputError", "cka", "embed", "embed_tokens", "embed_words", "fit_direction", "fit_eraser",
    "fit_probe", "generate", "load_direction", "load_probe", "logit_lens", "minimal_pairs",
    "open_study", "patch", "probe", "pwcca", "read_corpus", "rsa", "run_suite", "similarity",
    "surprisal", "svcca",
]  # fmt: skip

# These are public too, but their modules load torch. So each is imported on its first use, and
# they stay out of `__all__`, where `import *` would load them all.
_LAZY_NAMES = {
    "Basis": "pipeline.analyses.probing.compute.data",
    "Kind": "pipeline.analyses.probing.compute.kind",
    "Solution": "pipeline.analyses.probing.compute.data",
    "affine": "pipeline.analyses.probing.compute.data",
    "TokenVectors": "pipeline.vectors.token_vectors",
    "Measure": "pipeline.analyses.similarity.compute.layer",
    "Undefined": "pipeline.analyses.similarity.compute.layer",
}


def open_study(folder: PathArgument = ".") -> "Study":
    """A finished study's tables, examples, vectors, predictions and probes, by name."""
    from pipeline.analyses.public_study import Study

    return Study(folder)


def __getattr__(name: str) -> Any:
    """Imports one of the `_LAZY_NAMES`. Python calls this for a name that the module lacks."""
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_LAZY_NAMES[name]}:{name}")
