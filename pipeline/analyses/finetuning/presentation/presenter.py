"""The entry point through which the report shows fine-tuning."""

from collections.abc import Iterable

from pipeline.analyses.finetuning.presentation.findings import tuning_findings
from pipeline.analyses.finetuning.presentation.paper import finetune_paper_table
from pipeline.analyses.finetuning.presentation.sections import tuning_sections
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class FinetuningPresenter(Presenter):
    """Shows how well the tuned models do, and what tuning changed inside them."""

    leads = True
    files = {
        "finetune": "Every score of each tuned model and its baselines.",
        "finetune_comparisons": "Paired tests between tuned models.",
    }
    paper_tables = {"finetune": finetune_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {"warnings": withhold_quotations(tables["warnings"], ["fine-tuning"])}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return tuning_findings(tables["finetune_quoted"], tables["finetune_comparisons"])

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return tuning_sections(study, tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        """Adds nothing, because the section says how each model was tuned."""
        return ()


PRESENTER = FinetuningPresenter()
