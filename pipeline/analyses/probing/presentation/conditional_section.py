"""The findings and the section on conditional probing: what a layer adds to what is given."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.series import layer_phrase, with_chosen_layers
from pipeline.analyses.probing.presentation.views import VIEW_COLUMNS, ModelView
from pipeline.analyses.probing.study import example_noun
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.correction import CORRECTION_NOTE, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_panel
from pipeline.report.table import Table
from pipeline.report.wording import condition_name, metric_name
from pipeline.stats.conventions import CONFIDENCE
from pipeline.store.study_results import StudyResults

_COLUMNS = "task model pooling given metric layer alone difference ci_low ci_high q".split()
_INTRODUCTION = (
    "A linear probe reads each layer together with what is given, and another reads what is "
    "given alone. Their difference is what the layer adds. Below zero, the layer's further "
    "features cost more in noise than they bring."
)


def conditional_findings(study: StudyResults, tests: pd.DataFrame) -> Iterator[Finding]:
    """States what each task's chosen layer adds. `tests` is conditional.csv."""
    tests = with_named_covariates(study, tests, "given")
    for row in tests.query("scope == 'best' and metric != 'information'").itertuples():
        view = ModelView(row.corpus, row.unit, row.model, row.site, row.pooling)
        noun = example_noun(study, row.corpus, row.unit)
        heading = f"{view.title}: {noun}s, beyond {condition_name(row.given)}"
        gain = Estimate.from_row(row, "difference", is_difference=True)
        if row.significant and gain.value > 0:
            verdict = f"adds to the {metric_name(row.metric)}"
        else:
            verdict = "is not shown to add anything"
        text = f"{row.task}: at {layer_phrase(row)}, the model {verdict}: {gain}."
        text += stricter_test_note(gain, row.significant)
        text += " This probe chooses its layer anew."
        if row.given == CONFIDENCE:
            text += f" The confidence alone has {Estimate.from_row(row, 'alone').with_metric()}."
        yield Finding(heading, text, (row.model,))


def conditional_sections(tests: pd.DataFrame, study: StudyResults) -> Iterator[Section]:
    """Draws what each layer adds, and lists the chosen layers. `tests` is conditional.csv."""
    if tests.empty:
        return
    section = Section("What the layers add", [_INTRODUCTION])
    layer_tests = tests.query("scope == 'layer' and metric != 'information'")
    for (*key, given), rows in layer_tests.groupby([*VIEW_COLUMNS, "given"], sort=False):
        named_rows = with_named_covariates(study, rows, "given")
        section.blocks.append(_gain_figure(ModelView(*key), given, named_rows))

    best = with_chosen_layers(with_named_covariates(study, tests.query("scope == 'best'"), "given"))
    caption = (
        "At the chosen layer. Where several are named, each fold was scored at its own. "
        f"{CORRECTION_NOTE}"
    )
    section.blocks.append(Table.of_scores("conditional", caption, best, _COLUMNS, folded=True))
    yield section


def _gain_figure(view: ModelView, given: str, tests: pd.DataFrame) -> Figure:
    """Draws a panel for each task, with a bar for what each layer adds to `given`."""
    tests = tests.rename(columns={"layer": "layer_a"})
    panels = []
    for (task, _), task_tests in tests.groupby(["task", "metric"], sort=False):
        panels.append(difference_panel(task, task_tests, "added"))
    name = f"{view.file_prefix}_{given}_paired"
    given_name = condition_name(tests["given"].iloc[0])
    caption = f"{view.title}, beyond {given_name}, with 95% intervals. {CORRECTION_NOTE}"
    return Figure(name, caption, charts.panels(panels), (view.model,))
