"""The params and stored results of transfer."""

from collections.abc import Iterator
from itertools import combinations

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, transfer_folder
from pipeline.corpora.settings import CorpusSettings
from pipeline.errors import suggest
from pipeline.store.params import Params


class Transfer(Analysis):
    """Each entry under `transfer` is named after the corpus that probes are tested on."""

    groups = {"transfer": TransferSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {TRANSFER_RESULTS: {name: transfer_folder(name) for name in params["transfer"]}}

    def problems(self, params: Params) -> Iterator[str]:
        corpora = params["corpora"]
        transfers = params["transfer"]
        settings = {name: CorpusSettings.parse(entry) for name, entry in corpora.items()}
        test_only = [name for name in corpora if settings[name].trains_no_probe]
        for name in test_only:
            if name not in transfers:
                key = "ordinary" if settings[name].ordinary else "test_only"
                yield f"corpora.{name} is {key}, so it needs an entry under `transfer`."
        ordinary = [name for name in test_only if settings[name].ordinary and name in transfers]
        for first, second in combinations(ordinary, 2):
            first_sources, second_sources = (
                set(TransferSettings.parse(transfers[name]).trained_on) for name in (first, second)
            )
            if first_sources & second_sources or "all" in first_sources | second_sources:
                yield f"transfer: {first} and {second} would set the same thresholds. Keep one."
        if transfers and ProbeSettings.parse(params.get("probe", {})).keep == "none":
            yield "transfer: it tests kept probes, and `probe.keep` is none."
        for name, entry in transfers.items():
            if name not in corpora:
                yield f"transfer.{name}: no corpus of that name. {suggest(name, corpora)}"
            if name in ordinary and TransferSettings.parse(entry).probe_for:
                yield f"transfer.{name}.probe_for: an ordinary corpus has no task. Remove the key."
            key = f"transfer.{name}.trained_on"
            for source in TransferSettings.parse(entry).trained_on:
                if source != "all" and source not in corpora:
                    yield f"{key}: no corpus '{source}'. {suggest(source, corpora)}"
                elif source == name or source in test_only:
                    yield f"{key}: name a corpus other than '{name}', not test_only or ordinary."


ANALYSIS = Transfer()
