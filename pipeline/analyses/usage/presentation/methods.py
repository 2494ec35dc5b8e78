"""The methods text on erasure and interventions."""

from collections.abc import Iterator

from pipeline.analyses.usage.stored import CONCEPT_RESULTS, INTERVENTION_RESULTS
from pipeline.errors import layers_named
from pipeline.store.study_results import StudyResults

_ITEMS = {"words": "sentences", "pairs": "minimal pairs", "suites": "items of suites"}


def usage_methods(study: StudyResults) -> Iterator[str]:
    for name, concept in study[CONCEPT_RESULTS].items():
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
    for name, results in study[INTERVENTION_RESULTS].items():
        settings = results.manifest.settings
        fitted = study[CONCEPT_RESULTS][settings.concept].manifest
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
