"""Transfer's part of the report."""

from collections.abc import Iterable

from pipeline.analyses.probing.presentation.privacy import withhold_class_names
from pipeline.analyses.probing.study import added_probes
from pipeline.analyses.transfer.presentation.paper import transfer_paper_table
from pipeline.analyses.transfer.presentation.sections import transfer_findings, transfer_sections
from pipeline.analyses.transfer.stored import RANDOM_DIRECTIONS, TRANSFER_RESULTS
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.report.sites import all_sites_in_words
from pipeline.report.wording import paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class TransferPresenter(Presenter):
    files = {
        "transfer": "Probes tested on other corpora.",
    }
    paper_tables = {"transfer": transfer_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {"warnings": withhold_class_names(study, tables["warnings"], ["transfer"])}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        tables = all_sites_in_words(tables)
        return transfer_findings(tables["transfer"], set(added_probes(study)))

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        tables = all_sites_in_words(tables)
        return transfer_sections(tables["transfer"], set(added_probes(study)))

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        tables = all_sites_in_words(tables)
        sentences = []
        if len(tables["transfer"]):
            sentences.append(
                "On another corpus, a probe kept its weights, its scaling and its layer, and the "
                "interval resamples test rows alone."
            )
        if study[TRANSFER_RESULTS]:
            sentences.append(
                "A verdict on another corpus also needs the correlation of the probe's outputs with "
                f"the labels to stand out from those of {RANDOM_DIRECTIONS:,} random directions, drawn "
                "uniformly in the probe's standardised units. That two-sided p is corrected by "
                "Benjamini-Hochberg over the study's transfers."
            )
        yield paragraph(sentences)


PRESENTER = TransferPresenter()
