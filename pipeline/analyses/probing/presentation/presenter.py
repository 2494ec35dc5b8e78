"""The probes' part of the report: its files, its glossary, and the order of its sections.

Each finding, section and paper figure is made in another module of this folder.
"""

from collections.abc import Iterable

import pandas as pd

from pipeline.analyses.probing.presentation.conditional_section import (
    conditional_findings,
    conditional_sections,
)
from pipeline.analyses.probing.presentation.data_section import data_sections
from pipeline.analyses.probing.presentation.finding_tables import model_tables, task_tables
from pipeline.analyses.probing.presentation.findings import probe_findings
from pipeline.analyses.probing.presentation.kinds_section import kinds_sections
from pipeline.analyses.probing.presentation.label_errors import label_error_findings
from pipeline.analyses.probing.presentation.methods import probing_methods
from pipeline.analyses.probing.presentation.mlp_section import mlp_sections
from pipeline.analyses.probing.presentation.overview import overview_sections
from pipeline.analyses.probing.presentation.paper_figures import (
    components_figure,
    confusion_figure,
    mlp_figure,
    overview_figure,
    scores_figure,
)
from pipeline.analyses.probing.presentation.paper_tables import (
    best_layers_paper_table,
    mlp_paper_table,
    models_paper_table,
    scores_paper_table,
)
from pipeline.analyses.probing.presentation.prediction_paper import (
    prediction_map_figure,
    predictions_figure,
)
from pipeline.analyses.probing.presentation.prediction_section import prediction_sections
from pipeline.analyses.probing.presentation.privacy import (
    with_nameable_classes,
    with_showable_labels,
    withhold_class_names,
)
from pipeline.analyses.probing.presentation.probe_sections import probe_sections
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.table import Table
from pipeline.report.wording import view_name
from pipeline.stats.conventions import MAIN_METRIC
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term(
        "Linear probe",
        "probe",
        "A linear classifier or regression that is trained to read a label from one layer's "
        "vectors. The model itself is not changed.",
    ),
    Term(
        "MLP probe",
        "MLP(?! neurons| output|'s last)",
        "The linear probe with a small neural network before it. What it gains over the exact "
        "linear probe is held by the layer, but not linearly.",
    ),
    Term(
        "Chosen layer",
        "chosen|(?<!pairs )chose",
        "The layer whose probe did best on rows that were held out from its training, and are "
        "not test rows. Every score is on test, so it need not be the top of its curve: taking "
        "the top would flatter the score.",
    ),
    Term(
        "UUAS",
        "UUAS",
        "Undirected unlabelled attachment score: the share of a dependency tree's edges that "
        "the probe finds, whatever their direction and label.",
    ),
    Term("Root accuracy", "root accuracy", "How often the probe finds the root of the tree."),
    Term(
        "Chain",
        "UUAS|root accuracy",
        "The baseline for trees: each word hangs from the one before, and the first is the root.",
    ),
    Term(
        "NMI", "NMI", "Normalised mutual information: how well clusters match classes, from 0 to 1."
    ),
)


class ProbingPresenter(Presenter):
    """Shows the scores of the probes, with their baselines, controls and comparisons."""

    files = {
        "probes": "Every score of every probe, baseline and control, by layer.",
        "best_layers": "The chosen layer, its score, and its margin over the best baseline.",
        "chosen_scores": "The chosen layers in AUROC or macro-F1, where findings quote that.",
        "span_scores": "The chosen layers in span F1.",
        "comparisons": "Every paired test between two probes or two models.",
        "conditional": "What each layer adds to what is given.",
        "layer_sensitivity": "How much the MLP's gain depends on the layer.",
        "clustering": "NMI with and without the MLP.",
        "examples": "A few test examples of each task.",
        "confusion": "How many test examples of each label got each answer.",
        "errors": "Each linear probe's worst errors, up to 1,000.",
        "label_errors": "Each regression's errors in the label's own units, at the chosen layer.",
        "predictions": "Each regression's true and predicted values, for up to 1,000 examples.",
        "trees": "A few predicted trees, beside the gold ones.",
        "tasks": "The tasks and their sizes.",
    }
    terms = _TERMS
    always_written = ("probes",)
    paper_figures = {
        "scores": scores_figure,
        "mlp": mlp_figure,
        "overview": overview_figure,
        "confusion": confusion_figure,
        "components": components_figure,
        "predictions": predictions_figure,
        "prediction_map": prediction_map_figure,
    }
    paper_tables = {
        "best_layers": best_layers_paper_table,
        "scores": scores_paper_table,
        "mlp": mlp_paper_table,
        "models": models_paper_table,
    }

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        warnings = withhold_class_names(study, tables["warnings"], ["labels", "skewed labels"])
        return {
            "examples": tables["examples"][:0],
            "trees": tables["trees"][:0],
            "predictions": tables["predictions"][:0],
            "errors": with_showable_labels(study, tables["errors"]).drop(columns="text"),
            "confusion": with_nameable_classes(study, tables["confusion"]),
            "warnings": withhold_quotations(warnings, ["skipped", "stray labels"]),
        }

    def without_examples(self, tables: Tables) -> Tables:
        errors = tables["errors"].drop(columns="text", errors="ignore")
        return {"examples": tables["examples"][:0], "errors": errors}

    def opening_sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return overview_sections(study, tables)

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        yield from probe_findings(study, tables)
        yield from label_error_findings(study, tables)
        yield from conditional_findings(study, tables["conditional"])

    def finding_tables(self, study: StudyResults, tables: Tables) -> Iterable[Table]:
        yield from task_tables(study, tables)
        yield from model_tables(tables)

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        yield from probe_sections(study, tables)
        yield from prediction_sections(study, tables)
        yield from data_sections(study, tables)
        yield from mlp_sections(study, tables)
        yield from kinds_sections(study, tables)
        yield from conditional_sections(tables["conditional"], study)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        return probing_methods(study, tables, draws)

    def dvc_curves(self, tables: Tables) -> pd.DataFrame:
        scores = tables["probes"].query("condition == 'task'")
        scores = scores[scores["metric"].isin(MAIN_METRIC.values())]
        curves = []
        for row in scores.itertuples():
            curves.append(f"{row.model} {view_name(row.site, row.pooling)} {row.probe}")
        return pd.DataFrame(
            {
                "task": scores["corpus"] + ": " + scores["task"],
                "curve": curves,
                "layer": scores["layer"],
                "value": scores["value"].astype(float),
            }
        )


PRESENTER = ProbingPresenter()
