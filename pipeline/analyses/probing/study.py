"""What scoring and the report ask about all the probes of a study."""

from pipeline.analyses.probing.stored import PROBE_RESULTS, TREE_KINDS, ProbeInfo, ProbeManifest
from pipeline.corpora.stored import CONFIDENCE_PREFIX
from pipeline.store.study_results import StudyResults


def example_noun(study: StudyResults, corpus: str, unit: str) -> str:
    """Say what an example is, for a reader: a sentence, word, target, answer or conversation."""
    manifests = _manifests(study, corpus, unit)
    if any(manifest.dump.targeted for manifest in manifests):
        return "target"
    if unit == "word":
        return unit
    if any(map(_is_of_answers, manifests)):
        return "answer"
    if any(manifest.dump.last_speaker for manifest in manifests):
        return "conversation"
    return unit


def _is_of_answers(manifest: ProbeManifest) -> bool:
    """Tell whether a model of the study wrote the texts. Only those come with its confidence."""
    covariates = manifest.corpus.covariates if manifest.corpus else []
    return any(name.startswith(CONFIDENCE_PREFIX) for name in covariates)


def controls_by_type(study: StudyResults, corpus: str, unit: str) -> dict[str, bool]:
    """Say for each task whether its control gave each word type a label, or permuted the labels.

    Trees have no control. They count as by type, like the word tasks beside them, so that the
    report never says that their labels were permuted.
    """
    by_type = {}
    for manifest in _manifests(study, corpus, unit):
        for task in manifest.tasks:
            by_type[task.name] = task.control_by_type or task.kind in TREE_KINDS
    return by_type


def added_probes(study: StudyResults) -> dict[str, ProbeInfo]:
    """Find the probes that are compared with another, by name. All others are plain probes."""
    probes: dict[str, ProbeInfo] = {}
    for results in study[PROBE_RESULTS].values():
        probes |= {probe.name: probe for probe in results.manifest.probes if probe.compared_with}
    return probes


def _manifests(study: StudyResults, corpus: str, unit: str) -> list[ProbeManifest]:
    """List every model's manifest for one corpus and unit."""
    return [
        results.manifest
        for place, results in study[PROBE_RESULTS].items()
        if place.corpus == corpus and place.unit == unit
    ]
