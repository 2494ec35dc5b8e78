"""The entry point through which the report shows transfer."""

from collections.abc import Iterable

from pipeline.analyses.probing.presentation.privacy import withhold_class_names
from pipeline.analyses.probing.study import added_probes
from pipeline.analyses.transfer.presentation.findings import transfer_findings
from pipeline.analyses.transfer.presentation.methods import transfer_methods
from pipeline.analyses.transfer.presentation.paper import transfer_paper_table
from pipeline.analyses.transfer.presentation.sections import transfer_sections
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.report.wording import paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class TransferPresenter(Presenter):
    """Shows how probes do on other corpora than their own."""

    files = {"transfer": "Probes tested on other corpora."}
    paper_tables = {"transfer": transfer_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        warnings = withhold_class_names(study, tables["warnings"], ["transfer"])
        return self.without_examples(tables) | {"warnings": warnings}

    def without_examples(self, tables: Tables) -> Tables:
        return {"transfer_examples": tables["transfer_examples"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return transfer_findings(tables["transfer"], set(added_probes(study)))

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return transfer_sections(tables, set(added_probes(study)))

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        yield paragraph(transfer_methods(study, tables))


PRESENTER = TransferPresenter()
