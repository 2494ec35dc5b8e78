"""The object that `layerscope.open_study` returns, put together from each analysis's part.

The parts load torch. So this class is not in `api.py`, which imports it only when it is needed.
"""

from pipeline.analyses.probing.notebook.study import ProbingStudy
from pipeline.analyses.steering.notebook.study import SteeringStudy
from pipeline.analyses.transfer.notebook.study import TransferStudy
from pipeline.analyses.usage.notebook.study import UsageStudy


class Study(SteeringStudy, UsageStudy, TransferStudy, ProbingStudy):
    """A finished study's tables, examples, vectors, predictions, probes, answers and directions.

    `task`, `model`, `corpus`, `unit`, `pooling` and `site` name a row of `tasks`. Each may be left
    out where the study leaves no choice. The first pooling and site are the defaults.
    """
