"""The outputs that the params name, and the two guards of the folders that DVC owns."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from pipeline.analyses.finetuning.stored import tuning_folder
from pipeline.analyses.probing.projection.stored import projection_folder
from pipeline.analyses.probing.stored import probes_folder
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.analyses.surprisal.stored import surprisal_folder
from pipeline.analyses.transfer.stored import transfer_folder
from pipeline.analyses.usage.stored import concept_folder, intervention_folder
from pipeline.corpora.stored import corpus_folder
from pipeline.models.stored import MODELS
from pipeline.models.token_table import tokens_folder
from pipeline.report.stored import PAPER, REPORT_FILES, paper_files
from pipeline.store.folder import prune
from pipeline.store.layout import DERIVED, OWNED_ROOTS
from pipeline.store.params import Params
from pipeline.store.sources import home_among, named_sources
from pipeline.tasks.stored import labels_folder, texts_folder
from pipeline.vectors.stored import dump_folder

_KINDS = ("corpora", "texts", "labels", "models", "tokens", "embeddings", "results")


def named_outputs(params: Params) -> Iterator[Path]:
    """The `outs` of dvc.yaml that go by a name in the params. A test holds the two together."""
    models = [*params["models"], *params["finetune"]]
    units = {"sentence": models, "word": params["words"]["models"]}
    yield from (MODELS / name for name in models)
    for corpus in params["corpora"]:
        yield from (corpus_folder(corpus), similarity_folder(corpus), projection_folder(corpus))
        for unit, names in units.items():
            yield from (texts_folder(corpus, unit), labels_folder(corpus, unit))
            for place, name in product((tokens_folder, dump_folder, probes_folder), names):
                yield place(name, corpus, unit)
    for name in params["report"]["paper"]:
        yield from paper_files(name)
    yield from map(tuning_folder, params["finetune"])
    yield from map(surprisal_folder, params["surprisal"])
    yield from map(transfer_folder, params["transfer"])
    yield from map(concept_folder, params["concepts"])
    yield from map(intervention_folder, params["interventions"])


def remove_unnamed_outputs(params: Params) -> None:
    """They would alter the hash of any folder that a later stage depends on."""
    wanted = set(named_outputs(params))
    for folder in (*(DERIVED / kind for kind in _KINDS), PAPER):
        for path in prune(folder, wanted):
            print(f"Removed {path}, which the params no longer name.")


def sources_at_risk(params: Params) -> Iterator[str]:
    """A message for each source that lies where DVC may delete it."""
    for source in named_sources(params):
        place = home_among(source.path, (*OWNED_ROOTS, *REPORT_FILES))
        if place:
            yield (
                f"{source.key}: '{source.written}' lies in {place}, which a run clears. "
                "Copy it elsewhere, and name the copy."
            )
