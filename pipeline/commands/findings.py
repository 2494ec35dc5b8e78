"""`layerscope findings`: prints again the lines with which the last run ended."""

from pipeline.analyses.registry import presenters
from pipeline.analyses.study import read_study
from pipeline.report.build import summarise
from pipeline.report.presenter import publishable_tables
from pipeline.store.params import read_params
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES, SCORES_FOLDER
from pipeline.store.switches import PRIVATE_STUDY


def print_findings(whole: bool) -> None:
    """Prints the first few findings of the current study's report, or with `whole` all of them."""
    study = read_study(read_params(), PRIVATE_STUDY.is_on())
    scores = read_results(SCORES_FOLDER, SCORES)
    tables = {name: scores.table(name) for name in scores.manifest.tables}
    tables = publishable_tables(study, tables, presenters())
    print(summarise(study, tables, presenters()).text(whole))
