"""What was run: the table of models, and a methods section that a paper can draw on."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.methods import (
    baseline_methods,
    choosing_methods,
    statistics_methods,
)
from pipeline.analyses.probing.presentation.vector_methods import vector_sentences
from pipeline.analyses.probing.stored import BESIDE, ProbeManifest
from pipeline.analyses.transfer.stored import RANDOM_DIRECTIONS
from pipeline.errors import layers_named
from pipeline.report.blocks import Section, Table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults
from pipeline.version import __version__

_ITEMS = {"words": "sentences", "pairs": "minimal pairs", "suites": "items of suites"}


def methods_section(study: StudyResults, tables: Tables, draws: int) -> Section:
    models = Table("models", "The models", tables["models"])
    return Section("What was run", list(_paragraphs(study, tables, draws)), [models])


def _paragraphs(study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
    probed = [results.manifest for results in study.probes.values()]
    versions = [manifest.dump.libraries for manifest in probed]
    versions += [results.manifest.libraries for results in study.finetune.values()]
    versions += [results.manifest.libraries for results in study.surprisal.values()]
    versions += [results.manifest.libraries for results in study.interventions.values()]
    libraries = sorted({" ".join(entry) for own in versions for entry in own.items()})
    used = f", with {', '.join(libraries)}" if libraries else ""
    yield f"Layerscope {__version__}{used}."
    yield from _data(study)
    if probed:
        yield _each_once(_vectors(study))
    for name, results in study.surprisal.items():
        if (precision := results.manifest.precision) != "float32":
            yield f"For {name}, the model ran in {precision}."
    if len(tables["probes"]):
        yield _each_once(_probes(probed, tables["probes"]))
        yield " ".join([*choosing_methods(study), *baseline_methods(study, tables)])
        yield " ".join([*statistics_methods(study, tables, draws), *_checks(study, tables)])
    if sentences := _each_once(_interventions(study)):
        yield sentences
    measured = set(tables["similarity"].dropna(subset="value")["measure"])
    if measured:
        yield _each_once(
            measure.description
            for results in study.similarity.values()
            for name, measure in results.manifest.measures.items()
            if name in measured
        )


def _data(study: StudyResults) -> Iterator[str]:
    """A line for each reading of a source: files can share a name, and one can be read two ways."""
    readers: dict[str, list[str]] = {}
    for name, source in study.sources():
        credit = "; ".join(filter(None, [source.citation, source.licence]))
        size = f", {source.sentences:,} sentences" if source.sentences else ""
        title = f"{source.title} ({credit})" if credit else source.title
        # A folder may have a list of unused columns for each file.
        notes = [note for note in source.notes if not note.startswith("Not used: ")]
        notes = source.notes if len(source.notes) - len(notes) == 1 else notes
        if study.private:
            # A note may quote a row.
            notes = [source.grouping] if source.grouping else []
        readers.setdefault(" ".join([f"{title}{size}.", *notes]), []).append(name)
    for reading, names in readers.items():
        whose = f" for {', '.join(dict.fromkeys(names))}" if len(readers) > 1 else ""
        yield f"Data{whose}: {reading}"


def _each_once(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def _vectors(study: StudyResults) -> Iterator[str]:
    yield from vector_sentences(study)
    probed = [results.manifest for results in study.probes.values()]
    if any(task.family for manifest in probed for task in manifest.tasks):
        yield "The SentEval tasks follow Conneau et al. 2018."


def _probes(probed: list[ProbeManifest], scores: pd.DataFrame) -> Iterator[str]:
    """Only those that ran: a kind may skip every task."""
    ran = set(scores.loc[scores["condition"] == "task", "probe"])
    yield from (
        probe.description for found in probed for probe in found.probes if probe.name in ran
    )
    if "structural" in ran:
        yield "Structural probes follow Hewitt and Manning 2019, and were trained by Adam."
    if scores["condition"].str.startswith(BESIDE).any():
        yield "Conditional probing follows Hewitt et al. 2021, with the exact linear probe."


def _interventions(study: StudyResults) -> Iterator[str]:
    for name, concept in study.concepts.items():
        manifest, task = concept.manifest, concept.manifest.tasks[0]
        yield (
            "Erasure is LEACE (Belrose et al. 2023) with a shrunk covariance. It was fitted on "
            "train, with dev if that was small; under folds, on those of the first fold."
        )
        drawn = "drawn at random as LEACE would find them for a label of pure noise"
        if manifest.label_unit:
            drawn = (
                f"by erasing random labels that a {manifest.label_unit} shares as much as it does "
                "the real ones"
            )
        yield (
            f"For {name}, erasure removed up to {max(manifest.ranks.values())} of the "
            f"{manifest.dump.model.width} directions at {layers_named(manifest.ranks)}, from "
            f"'{task.pooling}' vectors of {manifest.dump.unit}s at the {task.site} site. Each of "
            f"{manifest.settings.controls} controls removed as many, {drawn}."
        )
        yield "Probes were fitted again after erasure, and after the first control."
        if manifest.has_fresh_probe:
            yield (
                "What erasure left was measured by a fresh linear probe, cross-validated on the "
                "erased test rows alone."
            )
    for name, results in study.interventions.items():
        settings = results.manifest.settings
        fitted = study.concepts[settings.concept].manifest
        weights = results.table("items")["weight"]
        measured = f"{(weights > 0).sum():,} {_ITEMS[results.manifest.behaviour]}"
        if results.manifest.behaviour == "words":
            measured += f", in which {weights.sum():,} tokens were predicted"
        yield f"The effects of {name} were measured on {measured}."
        yield (
            "Interventions altered one layer at a time, at every token of the text. An effect must "
            "differ from no change, by a paired test, and from the controls, by a t-test that "
            "counts their spread, both of the changes and of their square roots. The largest p is "
            "corrected by Benjamini-Hochberg over layers and strengths."
        )
        if not settings.suites:
            yield "Sentences and pairs that a concept was fitted on were not measured."
        if results.manifest.behaviour == "words" and not fitted.dump.model.causal:
            yield "A masked model predicted a random 15% of the tokens, masked together."
        if settings.steer:
            yield (
                f"For {name}, steering added the direction of the "
                f"{fitted.settings.probe or 'linear'} probe, in standard deviations of the "
                "training vectors along it. Its controls were uniformly random directions of that "
                "length. A negative strength steered the other way."
            )
        if fitted.model.precision != "float32":
            yield f"For {name}, the model ran in {fitted.model.precision}."
    if study.transfer:
        yield (
            "A verdict on another corpus also needs the correlation of the probe's outputs with "
            f"the labels to stand out from those of {RANDOM_DIRECTIONS:,} random directions, drawn "
            "uniformly in the probe's standardised units. That two-sided p is corrected by "
            "Benjamini-Hochberg over the study's transfers."
        )
    for name, found in study.surprisal.items():
        if found.manifest.settings.masking == "word_l2r":
            yield f"For {name}, masks covered the rest of each word (Kauf and Ivanova 2023)."


def _checks(study: StudyResults, tables: Tables) -> Iterator[str]:
    scores = tables["probes"]
    controlled = scores.loc[scores["condition"] == "control", ["corpus", "unit"]].drop_duplicates()
    by_type = {
        typed for place in controlled.to_numpy() for typed in study.controls(*place).values()
    }
    for ran, sentence in (
        (
            "information" in set(scores["metric"]),
            "The information estimate follows Pimentel et al. 2020.",
        ),
        (False in by_type, "Sentence probes were also fitted to permuted labels."),
        (True in by_type, "Control tasks for words follow Hewitt and Liang 2019."),
        (
            len(tables["span_scores"]),
            "Span F1 reads tags as the CoNLL evaluation does (Tjong Kim Sang and Buchholz 2000).",
        ),
        (
            len(tables["transfer"]),
            "On another corpus, a probe kept its weights, its scaling and its layer, and the "
            "interval resamples test rows alone.",
        ),
        (
            "code_length" in set(scores["metric"]),
            "Online code length follows Voita and Titov 2020.",
        ),
    ):
        if ran:
            yield sentence
