"""Monitors have no stage and no params of their own. They read what probing and transfer stored."""

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.store.params import Params


class Monitors(Analysis):
    """Every probe of two classes is scored as a monitor, at the rate `probe.fpr`."""

    def result_folders(self, params: Params) -> ResultFolders:
        return {}


ANALYSIS = Monitors()
