"""All the results of a study, in the order in which tables and legends show them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from pipeline.analyses.finetuning.stored import TUNING_RESULTS, TuningManifest, tuning_folder
from pipeline.analyses.probing.projection.stored import (
    PROJECTION_RESULTS,
    ProjectionManifest,
    projection_folder,
)
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbeInfo, ProbeManifest, probes_folder
from pipeline.analyses.similarity.stored import (
    SIMILARITY_RESULTS,
    SimilarityManifest,
    similarity_folder,
)
from pipeline.analyses.surprisal.stored import (
    SURPRISAL_RESULTS,
    SurprisalManifest,
    surprisal_folder,
)
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, TransferManifest, transfer_folder
from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    INTERVENTION_RESULTS,
    ConceptManifest,
    InterventionManifest,
    concept_folder,
    intervention_folder,
)
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.results import Results, read_results

if TYPE_CHECKING:
    from pipeline.models.card import ModelCard


class Place(NamedTuple):
    model: str
    corpus: str
    unit: str


@dataclass
class StudyResults:
    probes: Mapping[Place, Results[ProbeManifest]] = field(default_factory=dict)
    similarity: Mapping[str, Results[SimilarityManifest]] = field(default_factory=dict)
    finetune: Mapping[str, Results[TuningManifest]] = field(default_factory=dict)
    surprisal: Mapping[str, Results[SurprisalManifest]] = field(default_factory=dict)
    transfer: Mapping[str, Results[TransferManifest]] = field(default_factory=dict)
    concepts: Mapping[str, Results[ConceptManifest]] = field(default_factory=dict)
    interventions: Mapping[str, Results[InterventionManifest]] = field(default_factory=dict)
    projections: Mapping[str, Results[ProjectionManifest]] = field(default_factory=dict)
    private: bool = False
    """Whether the report must quote none of the study's text."""

    @classmethod
    def read(
        cls,
        models: Mapping[str, Sequence[str]],
        corpora: Collection[str],
        finetune: Collection[str],
        surprisal: Collection[str],
        transfer: Collection[str] = (),
        concepts: Collection[str] = (),
        interventions: Collection[str] = (),
    ) -> Self:
        """Those with these names, never whatever is on disk. `models` are by unit."""
        tuned = {name: read_results(tuning_folder(name), TUNING_RESULTS) for name in finetune}

        def tunings(model: str) -> int:
            return 1 + tunings(tuned[model].manifest.settings.base) if model in tuned else 0

        # A later model is side a of a comparison, so a tuned one must follow its base.
        models = {**models, "sentence": sorted(sorted(models["sentence"]), key=tunings)}
        places = [
            Place(model, corpus, unit)
            for corpus in corpora
            for unit, names in models.items()
            for model in names
        ]
        return cls(
            {place: read_results(probes_folder(*place), PROBE_RESULTS) for place in places},
            {name: read_results(similarity_folder(name), SIMILARITY_RESULTS) for name in corpora},
            tuned,
            {name: read_results(surprisal_folder(name), SURPRISAL_RESULTS) for name in surprisal},
            {name: read_results(transfer_folder(name), TRANSFER_RESULTS) for name in transfer},
            {name: read_results(concept_folder(name), CONCEPT_RESULTS) for name in concepts},
            {
                name: read_results(intervention_folder(name), INTERVENTION_RESULTS)
                for name in interventions
            },
            {
                name: read_results(projection_folder(name), PROJECTION_RESULTS)
                for name in corpora
                # Results of 0.1.0 have none.
                if (projection_folder(name) / PROJECTION_RESULTS.file).exists()
            },
        )

    def cards(self) -> dict[str, "ModelCard"]:
        cards = {place.model: found.manifest.dump.model for place, found in self.probes.items()}
        cards |= {name: found.manifest.model for name, found in self.finetune.items()}
        readers = [found.manifest for found in self.surprisal.values()]
        return cards | {reader.settings.model: reader.model for reader in readers}

    def sources(self) -> list[tuple[str, CorpusInfo]]:
        """The name of each corpus or run, with how its data was read and whose it is."""
        found = [(place.corpus, results.manifest.corpus) for place, results in self.probes.items()]
        found += [(name, results.manifest.corpus) for name, results in self.finetune.items()]
        found += [(name, results.manifest.corpus) for name, results in self.surprisal.items()]
        found += [(name, results.manifest.corpus) for name, results in self.interventions.items()]
        return [(name, source) for name, source in found if source]

    def subject(self, corpus: str, unit: str) -> str:
        """What an example is, for a reader: a sentence, a word or a target."""
        dumps = (own.manifest.dump for at, own in self.probes.items() if at[1:] == (corpus, unit))
        return "target" if any(dump.targeted for dump in dumps) else unit

    def controls(self, corpus: str, unit: str) -> dict[str, bool]:
        """By task, whether its control gave each word type a label, or else permuted them."""
        return {
            # Results of 0.1.0 do not say, and there the unit decided.
            task.name: task.control_by_type or unit == "word"
            for place, found in self.probes.items()
            for task in found.manifest.tasks
            if (place.corpus, place.unit) == (corpus, unit)
        }

    def added_probes(self) -> dict[str, ProbeInfo]:
        """By name, the probes that stand beside another. All others are plain."""
        probes = (probe for found in self.probes.values() for probe in found.manifest.probes)
        return {probe.name: probe for probe in probes if probe.compared_with}
