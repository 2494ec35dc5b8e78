"""The sentences of the methods on erasure and interventions.

They are joined into one paragraph, which says a repeated sentence only once. So a sentence that
holds for every entry is simply given for each.
"""

from collections.abc import Iterator

from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    INTERVENTION_RESULTS,
    ConceptManifest,
    InterventionManifest,
)
from pipeline.errors import describe_layers
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults

_ITEM_NAMES = {"words": "sentences", "pairs": "minimal pairs", "suites": "items of suites"}


def usage_methods(study: StudyResults) -> Iterator[str]:
    """Describes each concept, and then each intervention."""
    concepts = study[CONCEPT_RESULTS]
    for name, concept in concepts.items():
        yield from _concept_methods(name, concept.manifest)
    for name, results in study[INTERVENTION_RESULTS].items():
        concept = concepts[results.manifest.settings.concept]
        yield from _intervention_methods(name, results, concept.manifest)


def _concept_methods(name: str, concept: ConceptManifest) -> Iterator[str]:
    """Says how a concept's erasers and their controls were fitted, and how they were checked."""
    yield (
        "Erasure is LEACE (Belrose et al. 2023) with a shrunk covariance. It was fitted on "
        "train, with dev if that was small; under folds, on those of the first fold."
    )
    if concept.label_unit:
        control_method = (
            f"by erasing random labels that a {concept.label_unit} shares as much as it does "
            "the real ones"
        )
    else:
        control_method = "drawn at random as LEACE would find them for a label of pure noise"
    task = concept.tasks[0]
    yield (
        f"For {name}, erasure removed up to {max(concept.ranks.values())} of the "
        f"{concept.dump.width_at(task.site)} directions at {describe_layers(concept.ranks)}, from "
        f"'{task.pooling}' vectors of {concept.dump.unit}s at the {task.site} site. Each of "
        f"{concept.settings.controls} controls removed as many, {control_method}."
    )
    yield "Probes were fitted again after erasure, and after the first control."
    if concept.has_fresh_probe:
        yield (
            "What erasure left was measured by a fresh linear probe, cross-validated on the "
            "erased test rows alone."
        )


def _intervention_methods(
    name: str, results: Results[InterventionManifest], concept: ConceptManifest
) -> Iterator[str]:
    """Says what an intervention was measured on, and how its effects were tested."""
    settings = results.manifest.settings
    behaviour = results.manifest.behaviour
    weights = results.table("items")["weight"]
    items = f"{(weights > 0).sum():,} {_ITEM_NAMES[behaviour]}"
    if behaviour == "words":
        items += f", in which {weights.sum():,} tokens were predicted"
    yield f"The effects of {name} were measured on {items}."
    yield (
        "Interventions altered one layer at a time, at every token of the text. An effect must "
        "differ from no change, by a paired test, and from the controls, by a t-test that "
        "counts their spread, both of the changes and of their square roots. The largest p is "
        "corrected by Benjamini-Hochberg over layers and strengths."
    )
    if not settings.suites:
        yield "Sentences and pairs that a concept was fitted on were not measured."
    if behaviour == "words" and not concept.dump.model.causal:
        yield "A masked model predicted a random 15% of the tokens, masked together."
    if settings.steer:
        yield (
            f"For {name}, steering added the direction of the "
            f"{concept.settings.probe or 'linear'} probe, in standard deviations of the "
            "training vectors along it. Its controls were uniformly random directions of that "
            "length. A negative strength steered the other way."
        )
    if concept.model.precision != "float32":
        yield f"For {name}, the model ran in {concept.model.precision}."
