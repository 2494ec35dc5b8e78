"""The params and stored results of transfer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, transfer_folder
from pipeline.corpora.settings import CorpusSettings
from pipeline.errors import suggest
from pipeline.store.params import Params

if TYPE_CHECKING:
    pass


class Transfer(Analysis):
    """Each entry under `transfer` is named after the corpus that probes are tested on."""

    groups = {"transfer": TransferSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {TRANSFER_RESULTS: {name: transfer_folder(name) for name in params["transfer"]}}

    def problems(self, params: Params) -> Iterator[str]:
        corpora = params["corpora"]
        transfers = params["transfer"]
        test_only = [name for name in corpora if CorpusSettings.parse(corpora[name]).test_only]
        for name in test_only:
            if name not in transfers:
                yield f"corpora.{name} is test_only, so it needs an entry under `transfer`."
        if transfers and ProbeSettings.parse(params.get("probe", {})).keep == "none":
            yield "transfer: it tests kept probes, and `probe.keep` is none."
        for name, entry in transfers.items():
            if name not in corpora:
                yield f"transfer.{name}: no corpus of that name. {suggest(name, corpora)}"
            key = f"transfer.{name}.trained_on"
            for source in TransferSettings.parse(entry).trained_on:
                if source != "all" and source not in corpora:
                    yield f"{key}: no corpus '{source}'. {suggest(source, corpora)}"
                elif source == name or source in test_only:
                    yield f"{key}: name a corpus other than '{name}' that is not test_only."


ANALYSIS = Transfer()
