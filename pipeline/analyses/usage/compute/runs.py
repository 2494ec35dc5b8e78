"""One entry under `interventions`: a behaviour, under each action of a concept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.reader import Reader, model_doubts
from pipeline.analyses.usage.compute.actions import Action, Actions
from pipeline.analyses.usage.compute.behaviours import read_behaviour
from pipeline.analyses.usage.settings import InterventionSettings
from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    INTERVENTION_RESULTS,
    ConceptManifest,
    InterventionManifest,
    concept_folder,
)
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.sources import guesses
from pipeline.errors import InputError, warn
from pipeline.models.card import library_versions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, MODELS
from pipeline.models.variants import Variant
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.fingerprint import folder_digest
from pipeline.store.results import read_results, write_results

# Even, so that no pair is parted.
_SENTENCES_A_PIECE = 128


@dataclass
class KeptScorer:
    """Each variant's scores for some sentences are kept, so a run resumes, or adds a strength."""

    reader: Reader
    actions: Sequence[Action]
    kept: Cache
    bar: Any

    def by_token(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        return self._scores(self.reader.by_token, sentences)

    def by_word(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        return self._scores(self.reader.by_word, sentences)

    def _scores(
        self,
        score: Callable[[Sequence[Sentence], Sequence[Variant]], list[NDArray]],
        sentences: Sequence[Sentence],
    ) -> list[NDArray]:
        found = []
        for some in batches(sentences, lambda _: 0, _SENTENCES_A_PIECE):
            family = self.kept.under(score.__name__, [(own.text, own.spans) for own in some])
            pieces = [family.under(action.key) for action in self.actions]
            held = {at: arrays for at, piece in enumerate(pieces) if (arrays := piece.read())}
            self.kept.count("scored batches", True, len(held))
            if missing := [at for at in range(len(pieces)) if at not in held]:
                self.kept.count("scored batches", False, len(missing))
                scores = score(some, [self.actions[at].variant for at in missing])
                ends = np.cumsum([own.shape[1] for own in scores])
                for at, bits in zip(missing, np.hstack(scores), strict=True):
                    pieces[at].write(held.setdefault(at, {"bits": bits, "ends": ends}))
            bits = np.stack([held[at]["bits"] for at in range(len(pieces))])
            if (broken := (np.isfinite(bits) != np.isfinite(bits[0])).any(1)).any():
                label = self.actions[broken.argmax()].label
                raise InputError(
                    f"Under '{label.action}' at layer {label.layer}, the model gave values that "
                    "are not finite."
                )
            found += np.split(bits, held[0]["ends"][:-1], axis=1)
            self.bar.update(len(some))
        return found


def intervene(
    settings: InterventionSettings,
    source: Path,
    folder: Path,
    runtime: RuntimeSettings,
    kept: Cache,
    title: str,
) -> None:
    concept = read_results(concept_folder(settings.concept), CONCEPT_RESULTS)
    fitted, actions = concept.manifest, Actions(concept, settings)
    behaviour = read_behaviour(source, settings, set(concept.table("seen")["text"]))
    masking = "sample" if behaviour.kind == "words" else settings.masking
    reader = _reader(fitted, settings, masking, runtime)
    card, frame = reader.model.card, reader.frame
    each = list(actions.each(reader.model))
    for site in {site for action in each for site in action.variant.functions}:
        reader.model.require_alterable(site)
    doubts = [*guesses(behaviour.corpus), *model_doubts(card, settings.bos), *_doubts(fitted)]
    if card.causal and not frame.prefix:
        doubts.append("Without a BOS token, the outsized states of the first position are altered.")
    for message in (doubts := doubts + behaviour.doubts(reader)):
        warn(message)

    kept = kept.under(fitted.model, frame, settings.boundary, masking)
    with progress(title, behaviour.size, "sentence") as bar:
        items, values = behaviour.measure(KeptScorer(reader, each, kept, bar))
    variant, item = np.indices(values.shape).reshape(2, -1)
    tables = {
        "items": items,
        "variants": pd.DataFrame([action.label for action in each]).astype({"strength": float}),
        "values": pd.DataFrame({"variant": variant, "item": item, "value": values.ravel()}),
    }
    manifest = InterventionManifest(
        settings=settings,
        corpus=behaviour.corpus,
        behaviour=behaviour.kind,
        toward=actions.toward,
        libraries=library_versions(),
        warnings=doubts,
    )
    write_results(folder, INTERVENTION_RESULTS, manifest, tables)


def _reader(
    concept: ConceptManifest, settings: InterventionSettings, masking: str, runtime: RuntimeSettings
) -> Reader:
    name = concept.settings.model
    card = MODEL.read(MODELS / name)
    if folder_digest(MODELS / name) != concept.model.digest:
        raise InputError(
            f"The concept '{settings.concept}' was fitted on another model than {name} is now. "
            "Run `dvc repro`."
        )
    checkpoint = Checkpoint.of(card, MODELS / name)
    model = LanguageModel.load(
        checkpoint, runtime, card, head=True, precision=concept.model.precision
    )
    options = settings.bos, settings.boundary, settings.context, masking
    return Reader(model, checkpoint.tokenizer, *options)


def _doubts(concept: ConceptManifest) -> list[str]:
    doubts, task = [], concept.tasks[0]
    if concept.dump.unit == "sentence" and not concept.dump.targeted and task.pooling != "mean":
        doubts.append(
            f"The concept was fitted on '{task.pooling}' vectors and is applied to every token, "
            "where it may not be erased. Add mean to `embed.pooling`."
        )
    if concept.dump.template or concept.dump.paired:
        doubts.append(
            "The concept was fitted on texts in a template or a pair, and the behaviour is "
            "measured on plain ones."
        )
    return doubts
