"""What was run: the table of models, and a methods section that a paper can draw on."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.models.settings import GIVEN
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import BESIDE, ProbeManifest
from pipeline.report.blocks import Section, Table
from pipeline.report.wording import metric_name
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables
from pipeline.version import __version__

_TEMPLATES = {"chat": "inside its chat template", "raw": "as a finished prompt, with its markers"}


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
        yield " ".join(_checks(study, probed[0].settings, tables, draws))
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
    probed = [results.manifest for results in study.probes.values()]
    dumps = [(place.model, results.manifest.dump) for place, results in study.probes.items()]
    ran = [manifest.dump for manifest in probed if manifest.dump.model.architecture != GIVEN]
    if len(ran) < len(probed):
        yield "Given vectors were computed elsewhere, and their layers are numbered from 0."
    if ran:
        yield "Layer 0 is the embedding output."
    if any(manifest.dump.model.final_norm for manifest in probed):
        yield "Where a model ends in a norm, its last layer is taken after it."
    if any(dump.template for dump in ran):
        yield from (f"{name} was given its BOS token." for name, dump in dumps if dump.added_bos)
    elif any(dump.added_bos for dump in ran):
        yield "Causal models were given their BOS token."
    for site, part in (("attention", "attention"), ("mlp", "MLP")):
        if any(site in (dump.sites or ()) for dump in ran):
            yield f"The {site} output is what a block's {part} adds to the residual stream."
    if any("end" in (*dump.probe_poolings, dump.similarity_pooling) for dump in ran):
        yield "The pooling 'end' is the last token of the whole prompt."
    precisions = {dump.precision for dump in ran}
    if len(precisions) == 1:
        yield f"Models ran in {ran[0].precision}."
    for name, dump in dumps:
        if len(precisions) > 1 and dump.model.architecture != GIVEN:
            yield f"{name} ran in {dump.precision}."
        if dump.template:
            system = f", with the system prompt {dump.system!r}" if dump.system else ""
            read = _TEMPLATES.get(dump.template, f"inside the template {dump.template!r}")
            yield f"{name} read each text {read}{system}."
        if dump.chat_template_kwargs:
            arguments = (f"{key}={value!r}" for key, value in dump.chat_template_kwargs.items())
            yield f"The chat template of {name} was given {', '.join(arguments)}."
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
        yield "Erasure is LEACE (Belrose et al. 2023), fitted on train with a shrunk covariance."
        yield (
            f"For {name}, it removed up to {max(manifest.ranks.values())} of the "
            f"{manifest.dump.model.width} directions of each layer, from '{task.pooling}' "
            f"vectors of {manifest.dump.unit}s at the {task.site} site. Each of "
            f"{manifest.settings.controls} controls removed as many, drawn at random as LEACE "
            "would find them for a noise label."
        )
        yield "Probes were fitted again after erasure, and after the first control."
    for name, results in study.interventions.items():
        settings = results.manifest.settings
        fitted = study.concepts[settings.concept].manifest
        yield (
            "Interventions altered one layer at a time, at every token of the text. An effect must "
            "differ from no change, by a paired test, and from the controls, by a t-test that "
            "counts their spread; the larger p is corrected by Benjamini-Hochberg over layers and "
            "strengths."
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
                "length."
            )
        if fitted.model.precision != "float32":
            yield f"For {name}, the model ran in {fitted.model.precision}."
    for name, found in study.surprisal.items():
        if found.manifest.settings.masking == "word_l2r":
            yield f"For {name}, masks covered the rest of each word (Kauf and Ivanova 2023)."


def _checks(
    study: StudyResults, settings: ProbeSettings, tables: Tables, draws: int
) -> Iterator[str]:
    scores = tables["probes"]
    yield (
        f"Intervals are 95% percentile intervals from {draws:,} bootstrap draws of seeds and of "
        "test sentences. Where the results name ten or more documents or other groups, whole ones "
        "are drawn, and fewer than all, so that the interval is as wide as Student's."
    )
    if len(tables["comparisons"]) or len(tables["conditional"]):
        yield (
            "A paired test is a t-test on the same draws, and where right answers are counted, "
            "an exact sign-flip test as well; the larger p is corrected by Benjamini-Hochberg over "
            "each task × layer grid."
        )
    metrics = " or ".join(map(metric_name, tables["tasks"]["chosen_by"].unique()))
    yield f"Each task's layer was chosen on dev, by {metrics}."
    if settings.folds:
        yield f"Scores pool the test rows of {settings.folds} grouped folds."
    if settings.folds and "chosen on test" not in set(tables["warnings"]["kind"]):
        yield (
            "Each fold chose its own layer. As folds are not independent, a third fewer rows are "
            "drawn, which raises the variance by half."
        )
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
