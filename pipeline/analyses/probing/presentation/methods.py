"""The methods text on the probes: which ran, how layers were chosen, and how scores were tested.

It tells only of what the study did, so that a paper can draw on it as it stands. The sentences on
the vectors are in `vector_methods`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.covariates import covariate_methods
from pipeline.analyses.probing.presentation.families import family_methods
from pipeline.analyses.probing.presentation.vector_methods import vector_sentences
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask
from pipeline.analyses.probing.study import controls_by_type
from pipeline.report.wording import (
    CHANCE,
    capitalise_first,
    condition_name,
    join_with_and,
    metric_name,
    paragraph,
)
from pipeline.stats.conventions import ALONE, BESIDE, CONFIDENCE, MAIN_METRIC, is_baseline
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# A clause for each value of `ProbedTask.choice`.
_CHOICE_CLAUSES = {
    "cross-validated loss": "the layer was chosen by the loss in cross-validation over all but the "
    "test rows, and the linear probe was then fitted to all of those",
    "dev loss": "probes were fitted to train, and the loss on dev chose the layer",
    "dev score": "probes were fitted to train, and the score on dev chose the layer",
}


def probing_methods(study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
    """Writes the paragraphs on the vectors, the probes, the choice of layer and the statistics."""
    if study[PROBE_RESULTS]:
        yield paragraph([*vector_sentences(study), *_task_sentences(study)])
    if len(tables["probes"]):
        yield paragraph(_probe_sentences(study, tables["probes"]))
        yield " ".join([*_choice_sentences(study), *_baseline_sentences(study, tables["probes"])])
        yield " ".join(
            [*_statistics_sentences(study, tables, draws), *_check_sentences(study, tables)]
        )


def _probed_tasks(study: StudyResults) -> Iterator[ProbedTask]:
    """Goes through the tasks of every model and corpus."""
    for results in study[PROBE_RESULTS].values():
        yield from results.manifest.tasks


def _task_sentences(study: StudyResults) -> Iterator[str]:
    """Credits the tasks that follow a paper."""
    if any(task.family for task in _probed_tasks(study)):
        yield "The SentEval tasks follow Conneau et al. 2018."
    yield from family_methods(study)


def _probe_sentences(study: StudyResults, scores: pd.DataFrame) -> Iterator[str]:
    """Describes the probes that have scores. One that was asked for may have skipped every task."""
    scored_probes = set(scores.loc[scores["condition"] == "task", "probe"])
    for results in study[PROBE_RESULTS].values():
        for probe in results.manifest.probes:
            if probe.name in scored_probes:
                yield probe.description
    if "structural" in scored_probes:
        yield "Structural probes follow Hewitt and Manning 2019, and were trained by Adam."
    if scores["condition"].str.startswith(BESIDE).any():
        yield "Conditional probing follows Hewitt et al. 2021, with the exact linear probe."


def _choice_sentences(study: StudyResults) -> Iterator[str]:
    """Says what each task was tested on, what chose its layer, and what it is judged by."""
    yield from _sentences_by_task(study, _testing_clause)
    yield from _sentences_by_task(study, _choice_clause)
    if any(task.folds for task in _probed_tasks(study)):
        yield "Each fold chose its own layer, and a quoted score pools the folds at those layers."
        yield "AUROC and Spearman's ρ rank rows only within a fold."
    yield from _sentences_by_task(study, _metric_clause)
    yield from _joint_label_sentences(study)


def _joint_label_sentences(study: StudyResults) -> Iterator[str]:
    """Says how a label of several columns was fitted and scored, if there is one."""
    names = dict.fromkeys(task.name for task in _probed_tasks(study) if task.columns)
    if names:
        yield (
            f"For {join_with_and(names)}, one probe predicted all the label's columns, each "
            "standardised on train, with one penalty and one layer. R² and Spearman's ρ are the "
            "unweighted means over the columns. A baseline was fitted to each column separately."
        )


def _testing_clause(task: ProbedTask) -> str:
    """Says on which rows a task was tested."""
    if task.folds:
        return f"every row was tested once, in {task.folds} folds"
    return "scores are on the test split"


def _choice_clause(task: ProbedTask) -> str:
    return _CHOICE_CLAUSES[task.choice]


def _metric_clause(task: ProbedTask) -> str:
    return f"findings quote {metric_name(task.metric or MAIN_METRIC[task.kind])}"


def _sentences_by_task(
    study: StudyResults, clause_of: Callable[[ProbedTask], str]
) -> Iterator[str]:
    """Makes a sentence of each different clause, which names its tasks unless it holds for all."""
    has_several_corpora = len({place.corpus for place in study[PROBE_RESULTS]}) > 1
    tasks_by_clause: dict[str, list[str]] = defaultdict(list)
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            name = f"{task.name} of {place.corpus}" if has_several_corpora else task.name
            tasks_by_clause[clause_of(task)].append(name)
    for clause, names in tasks_by_clause.items():
        if len(tasks_by_clause) == 1:
            yield f"{capitalise_first(clause)}."
        else:
            yield f"For {join_with_and(dict.fromkeys(names))}, {clause}."


def _baseline_sentences(study: StudyResults, scores: pd.DataFrame) -> Iterator[str]:
    """Says which baselines ran, other than chance, and on what they were fitted."""
    names = []
    for condition in scores["condition"].unique():
        name = condition_name(condition)
        if is_baseline(condition) and name != CHANCE and name not in names:
            names.append(name)
    if not names:
        return
    yield f"Scores stand beside these baselines: {join_with_and(names)}."
    if _any_layer_chosen_by_loss(study):
        has_confidence = (scores["condition"] == ALONE + CONFIDENCE).any()
        subject = "Apart from the confidence, they" if has_confidence else "They"
        yield (
            f"{subject} are linear models, averages or counts that use no language model. They "
            "were fitted to train, with dev if that had under 500 rows, and tuned on held-out rows."
        )
    yield from covariate_methods(study)


def _any_layer_chosen_by_loss(study: StudyResults) -> bool:
    """Whether a loss chose any task's layer. A structural probe's is chosen by its score."""
    return any(task.choice != "dev score" for task in _probed_tasks(study))


def _statistics_sentences(study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
    """Describes the intervals and tests, as far as this study used them."""
    tasks = tables["tasks"]
    has_seeds = tables["probes"]["seed_sd"].notna().any()
    resampled = "seeds and test rows" if has_seeds else "test rows"
    yield (
        f"Intervals are 95%, from {draws:,} bootstrap draws of {resampled}. A share, such as "
        "accuracy or AUROC, has Wilson's interval for the sample size that gives the draws' "
        "variance. Other scores and differences have percentile intervals."
    )
    if tasks["draws_groups"].any():
        grouped_tasks = join_with_and(tasks.loc[tasks["draws_groups"], "task"].unique())
        yield (
            f"For {grouped_tasks}, the test rows fall into groups, and whole groups were drawn. "
            "Fewer were drawn than there are, which widens the interval to Student's."
        )
    if tasks["folds"].any():
        yield "Folds are not independent, so their variance was raised by half."
    yield (
        "A paired test is a t-test on the same draws, and where right answers are counted, an "
        "exact sign-flip test as well. The larger p counts. Tests against chance and against the "
        "baselines were corrected by Benjamini-Hochberg over each model's tasks."
    )
    if len(tables["comparisons"]) or len(tables["conditional"]):
        yield (
            "Other tests at the chosen layers, or of the mean over layers, were corrected over "
            "tasks. Those at single layers were corrected over the task × layer grid."
        )
    compares_models = (tables["comparisons"]["comparison"] == "models").any()
    if compares_models and _any_layer_chosen_by_loss(study):
        yield "Where models are compared at their chosen layers, the draws vary that choice too."


def _check_sentences(study: StudyResults, tables: Tables) -> Iterator[str]:
    """Names the controls and further metrics that were computed, with their sources."""
    scores = tables["probes"]
    metrics = set(scores["metric"])
    controlled = scores.loc[scores["condition"] == "control", ["corpus", "unit"]].drop_duplicates()
    is_by_type: list[bool] = []
    for corpus, unit in controlled.to_numpy():
        is_by_type += controls_by_type(study, corpus, unit).values()

    if "information" in metrics:
        yield "The information estimate follows Pimentel et al. 2020."
    if not all(is_by_type):
        yield "Sentence probes were also fitted to permuted labels."
    if any(is_by_type):
        yield "Control tasks for words follow Hewitt and Liang 2019."
    if len(tables["span_scores"]):
        yield "Span F1 reads tags as the CoNLL evaluation does (Tjong Kim Sang and Buchholz 2000)."
    if "code_length" in metrics:
        yield "Online code length follows Voita and Titov 2020."
