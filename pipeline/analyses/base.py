"""What an analysis has to provide. `docs/developing.md` says how to add one.

An analysis is one folder with three entry points:

- `analysis.py` holds an `Analysis`, which declares its params and its stored results.
- `scoring/scorer.py` holds a `Scorer`, which turns those results into tables.
- `presentation/presenter.py` holds a `Presenter` (see `report/presenter.py`), which shows them.

They are three files because every stage loads the first to check the params, and should not have
to import the statistics or the charts for that.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.schema import Settings
from pipeline.store.manifest import Format
from pipeline.store.params import Params
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard

ResultFolders = dict[Format[Any], Mapping[Any, Path]]
"""For each kind of result, its folders by the name or place that they are for."""


class PoolingUse(NamedTuple):
    """A place in the params that asks for one pooling of one model."""

    key: str
    """The section or entry that holds the `pooling` key, such as `finetune.tuned`."""
    model: str
    pooling: str


class Analysis(ABC):
    """The params and the stored results of one analysis."""

    sections: Mapping[str, type[Settings]] = {}
    """Its top-level keys of params.yaml that hold one set of settings, as `probe` does."""
    groups: Mapping[str, type[Settings]] = {}
    """Its top-level keys that hold named entries, as `surprisal` does. `{}` switches one off."""

    @abstractmethod
    def result_folders(self, params: Params) -> ResultFolders:
        """Says where its stages store their results under these params.

        The report reads exactly these folders, and `locate` removes all other results.
        """

    def required_keys(self, params: Params) -> Iterable[str]:
        """Names the dotted keys, beside its groups, without which DVC cannot run its stages."""
        return ()

    def problems(self, params: Params) -> Iterable[str]:
        """Finds what is wrong between sections, such as an entry that names an unknown model.

        Each section and entry has already passed its own `Settings`.
        """
        return ()

    def task_names(self, params: Params) -> Iterable[tuple[str, str]]:
        """Lists each key that names a task, with that name, to be checked against the corpora."""
        return ()

    def user_code(self, params: Params) -> Mapping[str, Sequence[str]]:
        """Lists, by stage, the names in the params that may be the user's own `module:attribute`.

        `locate` pins their source in data/derived/pins/code.<stage>.json. A stage that lists its
        pin in dvc.yaml runs again when the user edits that code.
        """
        return {}

    def user_files(self, params: Params) -> Mapping[str, Sequence[str]]:
        """Lists, by stage, the user's files that dvc.yaml cannot name, as they are optional.

        They are pinned together with the stage's `user_code`.
        """
        return {}

    def corpus_folders(self, params: Params) -> Iterable[Path]:
        """Lists the corpora that its stages write."""
        return ()

    def import_user_code(self, params: Params) -> None:  # noqa: B027
        """Imports what `user_code` lists, so that `layerscope check` shows its faults."""

    def run_names(self, params: Params) -> Iterable[str]:
        """Lists those of its entries that `runs` may name in an entry of `report.paper`."""
        return ()

    def pooling_uses(self, params: Params) -> Iterable[PoolingUse]:
        """Lists the poolings that it asks for, to be checked against the models."""
        return ()

    def reads_tokens(self, params: Params) -> bool:
        """Says whether it needs each token's vector, which is dumped only then."""
        return False

    def warnings(self, params: Params) -> Iterable[str]:
        """Finds settings that are allowed but unwise. They are printed once, as a run starts."""
        return ()

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        """Gives the models behind its results, by their names in the params."""
        return {}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        """Gives the data that it read, each with the name of its corpus or entry."""
        return ()

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        """Gives the versions of the libraries that computed each of its results."""
        return ()


class Scorer(ABC):
    """The statistics of one analysis."""

    @abstractmethod
    def tables(self, study: StudyResults, draws: int) -> Tables:
        """Computes its tables of scores, with intervals and tests.

        Args:
            study: The results of every analysis.
            draws: The size of each bootstrap.

        Returns:
            The tables by name. Each is there with its columns even if the study does not use the
            analysis. Any analysis may add rows to the table `warnings`.
        """

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        """Picks the numbers for metrics.json. They are few: each is a column of `dvc exp show`."""
        return {}
