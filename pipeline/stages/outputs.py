"""The outputs that the params name, and the two guards of the folders that DVC owns."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.analyses.registry import analyses
from pipeline.analyses.study import result_paths, with_empty_groups
from pipeline.corpora.stored import corpus_folder
from pipeline.models.stored import MODELS
from pipeline.models.token_table import tokens_folder
from pipeline.report.stored import PAPER, REPORT_FILES, paper_files
from pipeline.store.folder import prune
from pipeline.store.layout import DERIVED, OWNED_ROOTS
from pipeline.store.params import Params, dump_places, models_by_unit
from pipeline.store.sources import home_among, named_sources
from pipeline.tasks.stored import labels_folder, texts_folder
from pipeline.vectors.stored import dump_folder

_KINDS = ("answers", "corpora", "texts", "labels", "models", "tokens", "embeddings", "results")


def named_outputs(params: Params) -> Iterator[Path]:
    """Lists the `outs` of dvc.yaml that go by a name in the params. A test keeps the two alike."""
    units = models_by_unit(params)
    for model in units["sentence"]:
        yield MODELS / model
    for corpus in params["corpora"]:
        yield corpus_folder(corpus)
        for unit in units:
            yield texts_folder(corpus, unit)
            yield labels_folder(corpus, unit)
    for place in dump_places(params):
        yield tokens_folder(*place)
        yield dump_folder(*place)
    yield from result_paths(params)
    for analysis in analyses():
        yield from analysis.corpus_folders(with_empty_groups(params))
    for name in params["report"]["paper"]:
        yield from paper_files(name)


def remove_unnamed_outputs(params: Params) -> None:
    """Removes the outputs of models, corpora and entries that have left the params.

    They would alter the hash of any folder that a later stage depends on.
    """
    wanted = set(named_outputs(params))
    folders = [DERIVED / kind for kind in _KINDS]
    for folder in (*folders, PAPER):
        for path in prune(folder, wanted):
            print(f"Removed {path}, which the params no longer name.")


def sources_at_risk(params: Params) -> Iterator[str]:
    """Yields a message for each source that lies where DVC may delete it."""
    for source in named_sources(params):
        place = home_among(source.path, (*OWNED_ROOTS, *REPORT_FILES))
        if place:
            yield (
                f"{source.key}: '{source.written}' lies in {place}, which a run clears. "
                "Copy it elsewhere, and name the copy."
            )
