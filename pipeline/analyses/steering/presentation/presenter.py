"""Steering's part of the report, and its paragraphs of the methods."""

from collections.abc import Iterable, Iterator

from pipeline.analyses.generation.presentation.wording import (
    describe_decoding,
    describe_grader,
    describe_prompting,
)
from pipeline.analyses.steering.presentation.findings import steering_findings
from pipeline.analyses.steering.presentation.paper import steering_figure
from pipeline.analyses.steering.presentation.sections import steering_sections
from pipeline.analyses.steering.stored import STEERING_RESULTS, SteeringManifest
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.wording import paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term(
        "Strength",
        "with strength",
        "How many times the direction's own length is added. At 1, the mean of one class is moved "
        "to that of the other.",
    ),
    Term(
        "KL divergence",
        "KL divergence",
        "How far the changed model's predictions of the next token lie from the plain model's. It "
        "is 0 if they are the same.",
    ),
    Term(
        "Repetition",
        "Repetition in",
        "The share of an answer's runs of three tokens that repeat an earlier one.",
    ),
)


class SteeringPresenter(Presenter):
    leads = True
    files = {
        "steering": "What steering does to the behaviour and to fluency, on held-out prompts.",
        "steering_search": "The trials on dev prompts, which chose the layer and the strength.",
    }
    terms = _TERMS
    paper_figures = {"steering": steering_figure}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        warnings = withhold_quotations(tables["warnings"], ["steering"])
        return self.without_examples(tables) | {"warnings": warnings}

    def without_examples(self, tables: Tables) -> Tables:
        return {"steering_examples": tables["steering_examples"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return steering_findings(study, tables)

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return steering_sections(study, tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        for name, results in study[STEERING_RESULTS].items():
            counts = results.table("prompts")["split"].value_counts()
            sentences = [
                f"For the steering {name}, {_describe_direction(results.manifest)}",
                *_describe_trials(results.manifest, counts["dev"], counts["test"]),
                f"Intervals are from a paired bootstrap of {draws:,} draws. The difference from "
                "the random directions has a t-interval, which adds their spread.",
                "An effect counts if it differs from no change, and from the random directions to "
                "the same side, both as it is and by its square root. The largest p counts, and "
                "adding and ablating are corrected together by Benjamini-Hochberg.",
            ]
            yield paragraph(sentences)


def _describe_direction(manifest: SteeringManifest) -> str:
    settings = manifest.settings
    away = f"'{manifest.away}'" if manifest.away else "the other classes"
    difference = (
        f"the mean of '{manifest.toward}' less that of {away}, over {manifest.examples:,} vectors "
        f"of {settings.corpus} ({manifest.pooling})"
    )
    if settings.direction == "probe":
        return f"each layer's direction is {difference}, projected on the linear probe's weights."
    return f"each layer's direction is {difference}."


def _describe_trials(manifest: SteeringManifest, dev: int, test: int) -> Iterator[str]:
    """Says what was done to the model, how it was chosen, and what was measured."""
    settings = manifest.settings
    if settings.strengths:
        tokens = "every token" if settings.tokens == "all" else "the generated tokens only"
        yield f"It was added to the residual stream at {tokens}."
    if settings.ablate:
        yield (
            "Ablation removed it from the embeddings and from all that the blocks add to the "
            "stream (Arditi et al. 2024)."
        )
    yield describe_prompting(settings.model, manifest.prompt)
    yield describe_decoding(settings)
    yield f"The behaviour is {describe_grader(settings.behaviour)}."
    yield (
        f"The aim was {settings.aim} of it, and for any ablation the opposite. The trial that did "
        f"best on {dev:,} dev prompts was chosen, among any that multiplied the perplexity of "
        f"neutral text by at most {settings.max_perplexity:g} and added at most "
        f"{100 * settings.max_repetition:g} points of repetition. Failing those, it was the one "
        f"that diverged least. It was measured on {test:,} other prompts, beside "
        f"{settings.controls} random directions."
    )
    if settings.ask:
        yield (
            f"Asking added the instruction {settings.ask!r} to each prompt. On neutral text, the "
            "model read that instruction first."
        )
    source = manifest.neutral or "Layerscope's own English sentences, which a language model wrote"
    yield f"The neutral text is from {source}. Half of it served the choice, and half the test."


PRESENTER = SteeringPresenter()
