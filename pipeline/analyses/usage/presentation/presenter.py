"""The entry point through which the report shows erasure and interventions."""

from collections.abc import Iterable

from pipeline.analyses.usage.presentation.findings import usage_findings
from pipeline.analyses.usage.presentation.methods import usage_methods
from pipeline.analyses.usage.presentation.paper import usage_figure, usage_paper_table
from pipeline.analyses.usage.presentation.sections import usage_sections
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.wording import paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class UsagePresenter(Presenter):
    """Shows where a concept is decodable, and where the model uses it."""

    files = {
        "erasure": "The probes before and after erasure.",
        "interventions": "The effect of each erasure and steering.",
        "usage": "Where each concept is decodable, and where it is used.",
    }
    leads = True
    paper_figures = {"usage": usage_figure}
    paper_tables = {"usage": usage_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {"warnings": withhold_quotations(tables["warnings"], ["intervention", "erasure"])}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return usage_findings(tables)

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return usage_sections(tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        yield paragraph(usage_methods(study))


PRESENTER = UsagePresenter()
