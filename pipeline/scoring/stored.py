"""A study's results, which scoring reads, and its scores, which the report shows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from pipeline.corpora.stored import CorpusInfo
from pipeline.finetune.stored import TUNING_RESULTS, TuningManifest, tuning_folder
from pipeline.models.card import ModelCard
from pipeline.probes.stored import PROBE_RESULTS, ProbeInfo, ProbeManifest, probes_folder
from pipeline.similarity.stored import SIMILARITY_RESULTS, SimilarityManifest, similarity_folder
from pipeline.store.folder import fresh
from pipeline.store.manifest import Format, Record
from pipeline.store.results import Results, read_results
from pipeline.surprisal.stored import SURPRISAL_RESULTS, SurprisalManifest, surprisal_folder

if TYPE_CHECKING:
    import pandas as pd

# By the kind of task.
MAIN_METRIC = {
    "classification": "accuracy",
    "regression": "r2",
    "distance": "uuas",
    "depth": "root_accuracy",
}
# Between the words of a sentence in trees.csv.
WORD_SEPARATOR = " | "
Tables = dict[str, "pd.DataFrame"]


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

    @classmethod
    def read(
        cls,
        models: Mapping[str, Sequence[str]],
        corpora: Collection[str],
        finetune: Collection[str],
        surprisal: Collection[str],
    ) -> Self:
        """Those with these names, never whatever is on disk. `models` are by unit."""
        places = [
            Place(model, corpus, unit)
            for corpus in corpora
            for unit, names in models.items()
            for model in names
        ]
        return cls(
            {place: read_results(probes_folder(*place), PROBE_RESULTS) for place in places},
            {name: read_results(similarity_folder(name), SIMILARITY_RESULTS) for name in corpora},
            {name: read_results(tuning_folder(name), TUNING_RESULTS) for name in finetune},
            {name: read_results(surprisal_folder(name), SURPRISAL_RESULTS) for name in surprisal},
        )

    def folders(self) -> Iterator[Path]:
        for group in (self.probes, self.similarity, self.finetune, self.surprisal):
            yield from (results.folder for results in group.values())

    def cards(self) -> dict[str, ModelCard]:
        cards = {place.model: found.manifest.dump.model for place, found in self.probes.items()}
        cards |= {name: found.manifest.model for name, found in self.finetune.items()}
        readers = [found.manifest for found in self.surprisal.values()]
        return cards | {reader.settings.model: reader.model for reader in readers}

    def sources(self) -> list[CorpusInfo]:
        """How each corpus was read, and whose it is."""
        found = [results.manifest.corpus for results in self.probes.values()]
        found += [results.manifest.corpus for results in self.finetune.values()]
        found += [results.manifest.corpus for results in self.surprisal.values()]
        return list({source.title: source for source in found if source}.values())

    def added_probes(self) -> dict[str, ProbeInfo]:
        """By name, the probes that stand beside another. All others are plain."""
        probes = (probe for found in self.probes.values() for probe in found.manifest.probes)
        return {probe.name: probe for probe in probes if probe.compared_with}


class ScoresManifest(Record):
    draws: int
    headlines: dict[str, dict[str, dict[str, float]]]
    """metrics.json."""
    tables: list[str]


# Hidden, since DVC would clear any folder of the user's that had the name.
SCORES_FOLDER = Path("data/.scores")
SCORES = Format("scores", 1, ScoresManifest)


def write_scores(folder: Path, manifest: ScoresManifest, tables: Tables) -> None:
    for name, table in tables.items():
        table.to_parquet(fresh(folder / f"{name}.parquet"), index=False, compression="zstd")
    SCORES.write(folder, manifest)
