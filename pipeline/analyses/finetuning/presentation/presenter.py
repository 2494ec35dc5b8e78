"""Fine-tuning's part of the report."""

from collections.abc import Iterable

from pipeline.analyses.finetuning.presentation.paper import finetune_paper_table
from pipeline.analyses.finetuning.presentation.sections import tuning_findings, tuning_sections
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.sites import all_sites_in_words
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class FinetuningPresenter(Presenter):
    files = {
        "finetune": "Every score of each tuned model and its baselines.",
        "finetune_comparisons": "Paired tests between tuned models.",
    }
    leads = True
    paper_tables = {"finetune": finetune_paper_table}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {"warnings": withhold_quotations(tables["warnings"], ["fine-tuning"])}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        tables = all_sites_in_words(tables)
        return tuning_findings(tables["finetune_quoted"], tables["finetune_comparisons"])

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        tables = all_sites_in_words(tables)
        return tuning_sections(study, tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        return ()


PRESENTER = FinetuningPresenter()
