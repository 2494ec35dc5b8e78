"""The entry point through which the report shows surprisal, minimal pairs and the logit lens.

Each of the three has a section of its own, in a file that also holds its findings.
"""

from collections.abc import Iterable

from pipeline.analyses.surprisal.presentation.lens_section import lens_findings, lens_sections
from pipeline.analyses.surprisal.presentation.methods import surprisal_methods
from pipeline.analyses.surprisal.presentation.pairs_section import pair_findings, pair_sections
from pipeline.analyses.surprisal.presentation.paper import lens_figure, pairs_paper_table
from pipeline.analyses.surprisal.presentation.surprisal_section import (
    surprisal_findings,
    surprisal_sections,
)
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term("Surprisal", "urprisal", "Minus the base-2 logarithm of a word's probability, in bits."),
)


class SurprisalPresenter(Presenter):
    """Shows what a model predicts, at its output and at each layer."""

    files = {
        "suites": "The items of each suite that pass.",
        "regions": "The surprisal of each region and condition.",
        "perplexity": "Perplexity.",
        "reading_times": "The fit of surprisal to reading times.",
        "pairs": "Accuracy on minimal pairs, beside that of the token count.",
        "pair_probes": "Probes on minimal pairs, beside the model's behaviour.",
        "lens": "Each measure through the logit lens, by layer.",
        "lens_top": "Each layer's likeliest tokens.",
    }
    terms = _TERMS
    paper_figures = {"lens": lens_figure}
    paper_tables = {"pairs": pairs_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {"warnings": withhold_quotations(tables["warnings"], ["surprisal"])}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        yield from surprisal_findings(tables)
        yield from pair_findings(tables)
        yield from lens_findings(tables["lens"])

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        yield from surprisal_sections(tables)
        yield from pair_sections(tables)
        yield from lens_sections(tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        return surprisal_methods(study)


PRESENTER = SurprisalPresenter()
