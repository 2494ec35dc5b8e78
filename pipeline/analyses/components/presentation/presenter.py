"""The part of the report on heads and neurons, and its paragraphs of the methods."""

from collections.abc import Iterable, Iterator

from pipeline.analyses.components.presentation.findings import component_findings
from pipeline.analyses.components.presentation.paper import heads_figure, neurons_figure
from pipeline.analyses.components.presentation.sections import component_sections
from pipeline.analyses.components.stored import RESAMPLES
from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.privacy import with_nameable_classes
from pipeline.report.blocks import Finding, Section
from pipeline.report.presenter import Presenter
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_HEADS = (
    "Each attention head got the exact linear probe, on the same rows and folds as the layers. "
    "Held-out loss ranked the heads, in each fold apart, and the test rows only scored them."
)
_NEURONS = (
    "Sparse probes follow Gurnee et al. 2023. The neurons of all layers were ranked on the "
    "training rows by the absolute difference of the class means, and the exact linear probe was "
    "fitted to the first k. With over two classes, each was set against the rest, and they gave a "
    "neuron in turn. For a label of numbers, the covariance took the difference's place. Each fold "
    "ranked the neurons anew. Those that are named are the first fold's, and their stability is "
    f"from {RESAMPLES} bootstrap resamples of its training groups."
)
_TESTS = (
    "The tests of {} against chance and the baselines are corrected over each model's tasks by "
    "Benjamini-Hochberg."
)


class ComponentPresenter(Presenter):
    files = {
        "heads": "The test score of a probe of each attention head.",
        "best_heads": "The heads that held-out loss ranked first, on the test rows.",
        "sparse_probes": "The test score of a probe of k neurons.",
        "neurons": "The neurons that were chosen, and how stable that choice is.",
        "neuron_texts": "The texts on which the first neurons fire most.",
    }
    paper_figures = {"heads": heads_figure, "neurons": neurons_figure}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        neurons = tables["neurons"]
        is_nameable = neurons.index.isin(with_nameable_classes(study, neurons).index)
        neurons = neurons.assign(marks=neurons["marks"].where(is_nameable, "a withheld class"))
        return self.without_examples(tables) | {"neurons": neurons}

    def without_examples(self, tables: Tables) -> Tables:
        return {"neuron_texts": tables["neuron_texts"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return component_findings(_with_named_baselines(study, tables))

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return component_sections(_with_named_baselines(study, tables))

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        if len(tables["best_heads"]):
            yield f"{_HEADS} {_TESTS.format('the best heads')}"
        if len(tables["sparse_probes"]):
            yield f"{_NEURONS} {_TESTS.format('each k')}"


def _with_named_baselines(study: StudyResults, tables: Tables) -> Tables:
    """Calls the covariates by their names, where they are the best baseline."""
    names = ("best_heads", "sparse_probes")
    return tables | {name: with_named_covariates(study, tables[name], "baseline") for name in names}


PRESENTER = ComponentPresenter()
