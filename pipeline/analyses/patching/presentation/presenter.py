"""Patching's part of the report, and its paragraphs of the methods."""

from collections.abc import Iterable, Iterator

from pipeline.analyses.generation.presentation.wording import describe_prompting
from pipeline.analyses.patching import stored
from pipeline.analyses.patching.presentation.findings import patching_findings
from pipeline.analyses.patching.presentation.paper import interchange_figure, patching_figure
from pipeline.analyses.patching.presentation.sections import patching_sections
from pipeline.analyses.patching.stored import PATCHING_RESULTS, PatchingManifest
from pipeline.models.site_kinds import HEADS
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.wording import SITE_DEFINITIONS, paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term(
        "Logit difference",
        "logit difference",
        "The model's log-odds of the right answer against the wrong one, in nats.",
    ),
    Term(
        "Interchange",
        "Interchange at",
        "One prompt's state is given the other's value along a single direction. If the answer "
        "follows, the model reads that direction.",
    ),
    Term(
        "DAS",
        r"\bDAS\b",
        "Distributed alignment search learns the direction whose interchange moves the answer "
        "most. It can also learn answers that the model would never give, as its control shows.",
    ),
)
_MEASURES = {
    None: "The measure is the logit difference of the first token in which the two answers differ.",
    "context": "Each minimal pair gave its two beginnings as the prompts. The measure is the "
    "log-probability of the words that follow in both sentences, in nats.",
    "answer": "Each minimal pair gave its beginning as the clean prompt, and a pair with the "
    "opposite answers gave the corrupt one. The measure is the logit difference of the first token "
    "in which the two answers differ.",
}


class PatchingPresenter(Presenter):
    leads = True
    files = {
        "patching_gaps": "How much the clean and the corrupt prompts differ.",
        "patching": "The effect of each single patch, on all pairs.",
        "patching_top": "The components that one half of the pairs chose, on the other half.",
        "patching_sets": "Those components patched together, beside random ones.",
        "interchange": "Interchange along each direction, by layer and over all layers.",
        "interchange_tests": "Paired differences between the directions.",
    }
    terms = _TERMS
    paper_figures = {"patching": patching_figure, "interchange": interchange_figure}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        replaced = {"warnings": withhold_quotations(tables["warnings"], ["patching"])}
        # Without regions, a position is named after a token of the first prompt.
        entries = study[PATCHING_RESULTS].items()
        with_regions = [name for name, results in entries if results.manifest.has_regions]
        for name in ("patching", "patching_top"):
            table = tables[name]
            replaced[name] = table.assign(
                region=table["region"].where(table["run"].isin(with_regions), "")
            )
        return replaced | self.without_examples(tables)

    def without_examples(self, tables: Tables) -> Tables:
        return {"patching_examples": tables["patching_examples"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return patching_findings(study, tables)

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return patching_sections(study, tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        for name, results in study[PATCHING_RESULTS].items():
            manifest = results.manifest
            held_out = results.table("pairs")["held_out"]
            sentences = list(_describe_patching(name, manifest))
            if (tables["patching_sets"]["run"] == name).any():
                sentences += _describe_sets(manifest, (~held_out).sum(), held_out.sum())
            yield paragraph(sentences)
            if (tables["interchange"]["run"] == name).any():
                yield paragraph(_describe_interchange(name, manifest))


def _describe_patching(name: str, manifest: PatchingManifest) -> Iterator[str]:
    settings = manifest.settings
    yield f"For the patching {name}, {describe_prompting(settings.model, manifest.prompt)}"
    if manifest.added_bos:
        yield "A BOS token came first."
    yield _MEASURES[settings.minimal_pairs]
    yield (
        "A patch's value is its mean effect on that, divided by the mean gap between the clean and "
        "the corrupt prompts."
    )
    yield "Layer 0 is the embedding output."
    if manifest.model.final_norm:
        yield "The residual stream's last layer is taken after the final norm."
    yield from (SITE_DEFINITIONS[site] for site in settings.sites if site in SITE_DEFINITIONS)
    if HEADS in settings.sites:
        yield "A head was patched at all positions. Blocks count from 1, and heads from 0."
    if manifest.has_regions:
        yield "The tokens of a region were paired from its end, and any left over were not patched."
    elif set(settings.sites) != {HEADS}:
        yield "Positions count from 0, and any token that names one is that of the first prompt."
    yield (
        "Intervals are those of Fieller 1954. Tests are paired t-tests, corrected over all maps by "
        "Benjamini-Hochberg. Rows that share their two prompts, or a document, count as one."
    )
    yield (
        f"No ratio is given if the gap is below {stored.LEAST_GAP:g}, or if its own test gives a p "
        f"above {stored.GAP_ALPHA:g}."
    )


def _describe_sets(manifest: PatchingManifest, choosing: int, held_out: int) -> Iterator[str]:
    yield (
        f"In each map, up to {manifest.settings.top} components with the largest values on "
        f"{choosing:,} pairs were patched together on the {held_out:,} others."
    )
    yield (
        f"They were compared with {manifest.settings.controls} random sets of as many other "
        "components that have any effect, by a t-test that adds the spread among those sets."
    )


def _describe_interchange(name: str, manifest: PatchingManifest) -> Iterator[str]:
    settings = manifest.settings.interchange
    assert settings
    first_word, second_word = settings.control_words
    yield (
        f"For {name}, interchange gave one prompt's state the other's value along a unit "
        "direction, at one layer and token, in both directions of each pair (Arora et al. 2024)."
    )
    yield "Its score is the change in the log-odds of the source's answer against the base's."
    yield (
        f"The directions were found on at most {stored.MAX_FITTED_PAIRS} pairs of one half, and "
        "tested on the other half."
    )
    yield (
        "The probe is a logistic regression on standardised states, with its penalty chosen by "
        "cross-validation. Its direction is that of its weights in the model's own units."
    )
    yield (
        f"DAS (Geiger et al. 2024) took {stored.DAS_STEPS} steps of {stored.DAS_BATCH} prompts by "
        f"Adam, at a rate that rose to {stored.DAS_RATE:g} and then fell to zero. Its control "
        f"learned the answers {first_word!r} and {second_word!r} in the same way."
    )
    yield (
        f"A direction moves the answer if it does more than nothing, and more than "
        f"{stored.RANDOM_DIRECTIONS} random ones. These tests are of the mean over the layers, and "
        "are corrected together by Benjamini-Hochberg."
    )


PRESENTER = PatchingPresenter()
