"""The sentences of the methods on transfer."""

from collections.abc import Iterator

from pipeline.analyses.transfer.stored import RANDOM_DIRECTIONS, TRANSFER_RESULTS
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def transfer_methods(study: StudyResults, tables: Tables) -> Iterator[str]:
    """Says how probes were applied to other corpora, and how their scores were tested."""
    if len(tables["transfer"]):
        yield (
            "On another corpus, a probe kept its weights, its scaling and its layer, and the "
            "interval resamples test rows alone."
        )
    if study[TRANSFER_RESULTS]:
        yield (
            "A verdict on another corpus also needs the correlation of the probe's outputs with "
            f"the labels to stand out from those of {RANDOM_DIRECTIONS:,} random directions, drawn "
            "uniformly in the probe's standardised units. That two-sided p is corrected by "
            "Benjamini-Hochberg over the study's transfers."
        )
