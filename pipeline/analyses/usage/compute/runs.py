"""One entry under `interventions`: a behaviour, measured under each action of a concept.

An action erases the concept at one layer, steers by it, or is a random control for either. The
results hold a value for each item of the behaviour under each action.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.analyses.surprisal.compute.reader import Reader, model_warnings
from pipeline.analyses.usage.compute.actions import Action, Actions
from pipeline.analyses.usage.compute.behaviours import Measurement, read_behaviour
from pipeline.analyses.usage.compute.cached_scorer import CachedScorer
from pipeline.analyses.usage.settings import InterventionSettings
from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    INTERVENTION_RESULTS,
    ConceptManifest,
    InterventionManifest,
    concept_folder,
)
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import InputError, warn
from pipeline.models.card import library_versions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, MODELS, model_digest
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.results import read_results, write_results


def intervene(
    settings: InterventionSettings,
    source: Path,
    folder: Path,
    runtime: RuntimeSettings,
    cache: Cache,
    title: str,
) -> None:
    """Measure the behaviour in `source` under each action, and store the results in `folder`.

    The actions and the source are checked before the model is loaded.
    """
    concept = read_results(concept_folder(settings.concept), CONCEPT_RESULTS)
    plan = Actions(concept, settings)
    behaviour = read_behaviour(source, settings, set(concept.table("seen")["text"]))
    # For word prediction, a masked model hides a sample of the tokens at once, as in pretraining.
    masking = "sample" if behaviour.kind == "words" else settings.masking
    reader = _load_reader(concept.manifest, settings, masking, runtime)
    actions = list(plan.build(reader.model))
    for action in actions:
        for site in action.variant.hooks:
            reader.model.require_alterable(site)

    warnings = [
        *notes_to_warn_of(behaviour.corpus),
        *model_warnings(reader.model.card, settings.bos),
        *_intervention_warnings(concept.manifest, reader),
        *behaviour.warnings(reader),
    ]
    for message in warnings:
        warn(message)

    cache = cache.under(concept.manifest.model, reader.frame, settings.boundary, masking)
    with progress(title, behaviour.sentence_count, "sentence") as bar:
        measurement = behaviour.measure(CachedScorer(reader, actions, cache, bar))
    tables = _make_tables(measurement, actions)
    manifest = InterventionManifest(
        settings=settings,
        corpus=behaviour.corpus,
        behaviour=behaviour.kind,
        toward=plan.toward,
        libraries=library_versions(),
        warnings=warnings,
    )
    write_results(folder, INTERVENTION_RESULTS, manifest, tables)


def _load_reader(
    concept: ConceptManifest, settings: InterventionSettings, masking: str, runtime: RuntimeSettings
) -> Reader:
    """Load the model on which the concept was fitted, and refuse it if it has changed since."""
    name = concept.settings.model
    model_folder = MODELS / name
    card = MODEL.read(model_folder)
    if model_digest(model_folder) != concept.model.digest:
        raise InputError(
            f"The concept '{settings.concept}' was fitted on another model than {name} is now. "
            "Run `dvc repro`."
        )
    checkpoint = Checkpoint.from_card(card, model_folder)
    model = LanguageModel.load(
        checkpoint, runtime, card, head=True, precision=concept.model.precision
    )
    return Reader.from_options(model, checkpoint.tokenizer, settings, masking)


def _intervention_warnings(concept: ConceptManifest, reader: Reader) -> list[str]:
    """Warn where the states that are altered differ from those on which the concept was fitted."""
    warnings = []
    pooling = concept.tasks[0].pooling
    pools_whole_texts = concept.dump.unit == "sentence" and not concept.dump.targeted
    if pools_whole_texts and pooling != "mean":
        warnings.append(
            f"The concept was fitted on '{pooling}' vectors and is applied to every token, "
            "where it may not be erased. Add mean to `embed.pooling`."
        )
    if concept.dump.template or concept.dump.paired:
        warnings.append(
            "The concept was fitted on texts in a template or a pair, and the behaviour is "
            "measured on plain ones."
        )
    if reader.model.card.causal and not reader.frame.prefix:
        warnings.append(
            "Without a BOS token, the outsized states of the first position are altered."
        )
    return warnings


def _make_tables(measurement: Measurement, actions: Sequence[Action]) -> dict[str, pd.DataFrame]:
    """Make the stored tables. Each row of `values` points to a row of `variants` and of `items`."""
    values = measurement.values
    variant, item = np.indices(values.shape).reshape(2, -1)
    return {
        "items": measurement.items,
        "variants": pd.DataFrame([action.label for action in actions]).astype({"strength": float}),
        "values": pd.DataFrame({"variant": variant, "item": item, "value": values.ravel()}),
    }
