"""What was run: the table of models, and a methods section that a paper can draw on."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.probes.stored import ProbeManifest
from pipeline.report.blocks import Section, Table
from pipeline.scoring.results import StudyResults
from pipeline.version import __version__


def methods_section(study: StudyResults, models: pd.DataFrame, draws: int) -> Section:
    return Section(
        "What was run", list(_paragraphs(study, draws)), [Table("models", "The models", models)]
    )


def _paragraphs(study: StudyResults, draws: int) -> Iterator[str]:
    probed = [results.manifest for results in study.probes.values()]
    versions = [manifest.dump.libraries for manifest in probed]
    versions += [results.manifest.libraries for results in study.finetune.values()]
    versions += [results.manifest.libraries for results in study.surprisal.values()]
    libraries = sorted({" ".join(entry) for used in versions for entry in used.items()})
    yield f"Layerscope {__version__}, with {', '.join(libraries)}."
    for source in study.sources():
        credit = "; ".join(filter(None, [source.citation, source.licence]))
        size = f", {source.sentences:,} sentences" if source.sentences else ""
        title = f"{source.title} ({credit})" if credit else source.title
        yield " ".join([f"Data: {title}{size}.", *source.notes])
    if probed:
        yield " ".join(_vectors(probed))
        yield _each_once(probe.description for manifest in probed for probe in manifest.probes)
        yield " ".join(_checks(probed, draws))
    compared = [results.manifest for results in study.similarity.values()]
    if measures := [measure for manifest in compared for measure in manifest.measures.values()]:
        yield _each_once(measure.description for measure in measures)


def _each_once(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def _vectors(probed: list[ProbeManifest]) -> Iterator[str]:
    yield "Layer 0 is the embedding output."
    if any(manifest.dump.model.final_norm for manifest in probed):
        yield "Where a model ends in a norm, its last layer is taken after it."
    if any(manifest.dump.added_bos for manifest in probed):
        yield "Causal models were given their BOS token."
    yield f"Models ran in {probed[0].dump.precision}."
    if any(task.family for manifest in probed for task in manifest.tasks):
        yield "The SentEval tasks follow Conneau et al. 2018."


def _checks(probed: list[ProbeManifest], draws: int) -> Iterator[str]:
    settings = probed[0].settings
    yield (
        f"Intervals are 95% percentile intervals from {draws:,} bootstrap draws of test "
        "sentences and seeds. Paired tests use the same draws, corrected by "
        "Benjamini-Hochberg over each task × layer grid. The best layer is chosen on dev. "
        "The information estimate follows Pimentel et al. 2020."
    )
    if settings.folds:
        yield f"Scores pool the test rows of {settings.folds} grouped folds."
    if settings.controls:
        yield "Control tasks follow Hewitt and Liang 2019."
    if settings.code_length:
        yield "Online code length follows Voita and Titov 2020."
    if any(task.kind == "distance" for manifest in probed for task in manifest.tasks):
        yield "Structural probes follow Hewitt and Manning 2019."
