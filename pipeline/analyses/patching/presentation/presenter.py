"""Patching's part of the report, and its paragraphs of the methods."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.generation.presentation.wording import describe_prompting
from pipeline.analyses.patching import stored
from pipeline.analyses.patching.presentation.findings import patching_findings
from pipeline.analyses.patching.presentation.paper import interchange_figure, patching_figure
from pipeline.analyses.patching.presentation.sections import patching_sections
from pipeline.analyses.patching.presentation.wording import INTERCHANGE_SCORE, why_trivial
from pipeline.analyses.patching.stored import PATCHING_RESULTS, PatchingManifest
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.wording import SITE_DEFINITIONS, paragraph
from pipeline.runtime.terminal import count_of
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term(
        "Logit difference",
        "logit difference",
        "The model's log-odds of the right answer against the wrong one, in nats.",
    ),
    Term(
        "Trivial",
        r"\btrivial\b",
        "A patch whose value follows from the method. That of the last layer at the last token, "
        "for one, restores the whole gap in any model.",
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
            pairs = results.table("pairs")
            cells = tables["patching"].query("run == @name")
            top = tables["patching_top"].query("run == @name")
            (gap,) = tables["patching_gaps"].query("run == @name").itertuples()
            sentences = [*_describe_patching(name, manifest), *_describe_units(pairs, gap)]
            if cells["trivial"].any():
                reasons = why_trivial(cells, manifest.model.layers)
                sentences.append(f"Trivial cells were neither tested nor chosen: {reasons}.")
            sentences += _describe_choices(manifest, set(top["site"]))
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
        "Benjamini-Hochberg."
    )
    yield (
        f"No ratio is given if the gap is below {stored.LEAST_GAP:g}, or if its own test gives a p "
        f"above {stored.GAP_ALPHA:g}."
    )


def _describe_units(pairs: pd.DataFrame, gap: Any) -> Iterator[str]:
    """Says what the tests took to be independent, and how the halves were made."""
    if pairs["item"].duplicated().any():
        yield "Rows that share their two prompts count as one pair."
    has_groups = pairs["group"].nunique() < pairs["item"].nunique()
    yield f"Tests on all pairs {_what_counts(pairs, gap.units, has_groups)}."
    held_out = pairs[pairs["held_out"]]
    if held_out.empty:
        return
    yield (
        f"The rows were divided at random into a first half of {len(pairs) - len(held_out):,} and "
        f"a held-out half of {len(held_out):,}."
    )
    if not has_groups:
        return
    if (pairs.groupby("group")["held_out"].nunique() == 1).all():
        yield "Each group lies in one half."
        counting = _what_counts(held_out, gap.held_out_units, has_groups)
        yield f"Tests on the held-out pairs {counting}."
    else:
        yield "The halves share groups, so the held-out pairs do not stand for new groups."


def _what_counts(pairs: pd.DataFrame, units: int, has_groups: bool) -> str:
    """Names the independent units of a test on these pairs, as a predicate."""
    group_count = pairs["group"].nunique()
    groups = f"{count_of(group_count, 'group')} (documents or templates)"
    if has_groups and units == group_count:
        return f"count each of their {groups} as one observation"
    independent = f"treat the {count_of(units, 'pair')} as independent"
    if not has_groups:
        return independent
    return (
        f"{independent}, since they come from only {groups}, which is too few for a test over "
        "groups. So they hold for those groups alone"
    )


def _describe_choices(manifest: PatchingManifest, sites: set[str]) -> Iterator[str]:
    """Says how components were chosen at these sites, and tested."""
    if RESIDUAL in sites:
        yield (
            "In the residual stream, the cell with the largest value on the first half was tested "
            "alone on the held-out half. No cells were patched together there, since its layers "
            "hand on the same information."
        )
    if sites - {RESIDUAL}:
        yield (
            f"In each {'other ' * (RESIDUAL in sites)}map, the {manifest.settings.top} components "
            "with the largest values on the first half, but at most a third of those that change "
            "anything, were patched together on the held-out half."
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
    yield f"Its score is {INTERCHANGE_SCORE}."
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
