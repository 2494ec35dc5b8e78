"""Finds users' files in the places that a run clears."""

import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from pipeline.corpora.stored import corpus_folder
from pipeline.finetune.stored import tuning_folder
from pipeline.interventions.stored import concept_folder, intervention_folder
from pipeline.models.sources import at_home
from pipeline.models.stored import MODEL, MODELS, PINS
from pipeline.models.token_table import tokens_folder
from pipeline.probes.stored import probes_folder
from pipeline.projection.stored import projection_folder
from pipeline.report.stored import REPORT_OUTPUTS, paper_files
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.similarity.stored import similarity_folder
from pipeline.stages.params import DATA_GROUPS, MODEL_OPTIONS, OPTIONS, Params
from pipeline.store.manifest import MANIFEST
from pipeline.store.results import RESULTS
from pipeline.store.shards import SCRATCH
from pipeline.store.written import WRITTEN, is_own
from pipeline.surprisal.stored import surprisal_folder
from pipeline.tasks.stored import labels_folder, texts_folder
from pipeline.transfer.stored import transfer_folder
from pipeline.vectors.stored import DUMPS, dump_folder


def outputs(params: Params) -> Iterator[Path]:
    """The `outs` of dvc.yaml under these params. A test holds the two together."""
    models = [*params["models"], *params["finetune"]]
    units = {"sentence": models, "word": params.get("words", {}).get("models", [])}
    yield from (PINS, *OPTIONS.values(), MODEL_OPTIONS, SCORES_FOLDER, *REPORT_OUTPUTS)
    yield from (MODELS / name for name in models)
    for corpus in params["corpora"]:
        yield from (corpus_folder(corpus), similarity_folder(corpus), projection_folder(corpus))
        for unit, names in units.items():
            yield from (texts_folder(corpus, unit), labels_folder(corpus, unit))
            for place, name in product((tokens_folder, dump_folder, probes_folder), names):
                yield place(name, corpus, unit)
    for name in params.get("report", {}).get("paper", {}):
        yield from paper_files(name)
    yield from map(tuning_folder, params["finetune"])
    yield from map(surprisal_folder, params["surprisal"])
    yield from map(transfer_folder, params.get("transfer", {}))
    yield from map(concept_folder, params.get("concepts", {}))
    yield from map(intervention_folder, params.get("interventions", {}))


def files_at_risk(params: Params) -> list[str]:
    # An experiment that runs in a copy brings its outputs back to DVC_ROOT when it is applied.
    roots = {Path.cwd(), Path(os.environ.get("DVC_ROOT", "")).resolve()}
    places = [*outputs(params), SCRATCH]
    # Outputs that the params no longer name go too, by pruning or by DVC's next checkout.
    manifests = [
        *RESULTS.rglob(MANIFEST),
        *DUMPS.rglob(MANIFEST),
        *MODELS.glob(f"*/{MODEL.file}"),
    ]
    places += filter(is_own, {manifest.parent for manifest in manifests} - set(places))
    cleared = {_identity(root / place): place for root in roots for place in places}
    problems = []
    for group in ("models", *DATA_GROUPS, "interventions"):
        for (name, entry), key in product(params.get(group, {}).items(), ("source", "rows")):
            if not entry.get(key):
                continue
            source = at_home(entry[key])
            homes = (home for root in roots for home in _homes(root / source))
            if place := next(filter(None, (cleared.get(_identity(home)) for home in homes)), None):
                problems.append(
                    f"{group}.{name}.{key}: '{entry[key]}' lies in {place}, which a run "
                    f"clears. Move it elsewhere, such as data/private/, and change `{key}`."
                )
    return problems or list(_foreign_checkpoints(params))


def _homes(source: Path) -> Iterator[Path]:
    """Every place whose removal would take the source, or a file that it links to."""
    links = [path for path in source.rglob("*") if path.is_symlink()]
    for path in (source, *links):
        for end in (Path(os.path.realpath(path)), Path(os.path.realpath(path.parent))):
            yield from (end, *end.parents)


def _identity(path: Path) -> object:
    """The same for every spelling of a place, even on a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _foreign_checkpoints(params: Params) -> Iterator[str]:
    """People keep checkpoints under data/models, whether or not a source names them."""
    for group in ("models", "finetune"):
        for name in params[group]:
            folder = MODELS / name
            # Release 0.1.0 left a card but no record.
            recorded = (folder / WRITTEN.file).exists()
            ours = is_own(folder) if recorded else (folder / MODEL.file).exists()
            if any(folder.glob("*")) and not ours:
                yield (
                    f"{group}.{name}: a run would clear {folder}, which holds files that "
                    "Layerscope did not write. Move or delete them, or choose another name."
                )
