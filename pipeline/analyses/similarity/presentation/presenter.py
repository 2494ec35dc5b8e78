"""Similarity's part of the report: its sections, its methods and its figure for a paper."""

from collections.abc import Iterable, Iterator

from pipeline.analyses.similarity.presentation.paper import similarity_figure
from pipeline.analyses.similarity.presentation.sections import similarity_sections
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.wording import paragraph
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term("RSA", r"\bRSA\b", "Compares the pattern of similarities among examples in two layers."),
    Term(
        "CKA",
        r"\bCKA\b",
        "Centred kernel alignment: how alike two layers are, up to a rotation and a scale.",
    ),
    Term(
        "SVCCA, PWCCA",
        "SVCCA|PWCCA",
        "Means of canonical correlations: how well each of two layers maps linearly to the other.",
    ),
)


class SimilarityPresenter(Presenter):
    """Shows the similarities as heatmaps. They have no test, so it states no finding."""

    files = {"similarity": "Each two layers under each measure, and any noise floors."}
    always_written = ("similarity",)
    terms = _TERMS
    paper_figures = {"similarity": similarity_figure}

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        return {}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return ()

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return similarity_sections(study, tables["similarity"])

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        """Describes each measure that has at least one value."""
        measures_with_values = set(tables["similarity"].dropna(subset="value")["measure"])
        descriptions = []
        for results in study[SIMILARITY_RESULTS].values():
            for name, measure in results.manifest.measures.items():
                if name in measures_with_values:
                    descriptions.append(measure.description)
        yield paragraph(descriptions)


PRESENTER = SimilarityPresenter()
