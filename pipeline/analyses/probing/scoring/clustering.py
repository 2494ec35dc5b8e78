"""Makes clustering.csv, which says how well clusters of the vectors match the labels.

The probe stage has already computed each NMI, with and without the MLP. They are only listed here.
"""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.settings import resolve_layer
from pipeline.analyses.probing.stored import PROBE_RESULTS, Nmi, ProbeManifest
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import View

_KEYS = ["model", "corpus", "site", "pooling", "layer", "reading", "subject"]


class _Clustering(NamedTuple):
    """One comparison of clusters with labels."""

    view: View
    reading: str
    """What the labels are: the `classes` of one task, or the `task identity` within a family."""
    subject: str
    """The name of that task or family."""
    nmi: Nmi


def clustering_table(study: StudyResults) -> pd.DataFrame:
    """List every NMI of a study."""
    rows = []
    for place, results in study[PROBE_RESULTS].items():
        manifest = results.manifest
        for clustering in _clusterings(manifest):
            layers = manifest.dump.layers_at(clustering.view.site)
            keys = {
                "model": place.model,
                "corpus": place.corpus,
                "site": clustering.view.site,
                "pooling": clustering.view.pooling,
                "layer": resolve_layer(layers, manifest.settings.cluster_layer),
                "reading": clustering.reading,
                "subject": clustering.subject,
            }
            rows.append(keys | asdict(clustering.nmi))
    nmi_columns = [field.name for field in fields(Nmi)]
    return pd.DataFrame(rows, columns=[*_KEYS, *nmi_columns])


def _clusterings(manifest: ProbeManifest) -> Iterator[_Clustering]:
    """Yield those of single tasks, and then those of families of tasks."""
    for task in manifest.tasks:
        if task.nmi:
            yield _Clustering(task.view, "classes", task.name, task.nmi)
    for family in manifest.group_nmi:
        view = View(family.site, family.pooling)
        yield _Clustering(view, "task identity", family.group, family.nmi)
