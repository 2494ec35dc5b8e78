"""The sentences of the methods on surprisal."""

from collections.abc import Iterator

from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.store.study_results import StudyResults


def surprisal_methods(study: StudyResults) -> Iterator[str]:
    """Names each run that used a lower precision, or masked the rest of each word."""
    for run, results in study[SURPRISAL_RESULTS].items():
        manifest = results.manifest
        if manifest.precision != "float32":
            yield f"For {run}, the model ran in {manifest.precision}."
        if manifest.settings.masking == "word_l2r":
            yield f"For {run}, masks covered the rest of each word (Kauf and Ivanova 2023)."
