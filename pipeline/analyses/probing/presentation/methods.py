"""The methods text on how probes were chosen, tested and judged."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.vector_methods import vector_sentences
from pipeline.analyses.probing.stored import BESIDE, PROBE_RESULTS, ProbedTask, ProbeManifest
from pipeline.analyses.probing.study import controls_by_type
from pipeline.report.wording import CHANCE, capital, listed, metric_name, paragraph, spoken
from pipeline.stats.conventions import is_baseline
from pipeline.store.scores import MAIN_METRIC, Tables
from pipeline.store.study_results import StudyResults

_CHOICES = {
    "cross-validated loss": "the layer was chosen by the loss in cross-validation over all but the "
    "test rows, and the linear probe was then fitted to all of those",
    "dev loss": "probes were fitted to train, and the loss on dev chose the layer",
    "dev score": "probes were fitted to train, and the score on dev chose the layer",
}


def choosing_methods(study: StudyResults) -> Iterator[str]:
    """What each task was tested on, what chose its layer, and what it is judged by."""
    yield from _for_each_task(study, _testing)
    yield from _for_each_task(study, lambda task: _CHOICES[task.choice])
    if any(task.folds for task in _probed_tasks(study)):
        yield "Each fold chose its own layer, and a quoted score pools the folds at those layers."
        yield "AUROC and Spearman's ρ rank rows only within a fold."
    yield from _for_each_task(study, _judging)


def _probed_tasks(study: StudyResults) -> Iterator[ProbedTask]:
    for results in study[PROBE_RESULTS].values():
        yield from results.manifest.tasks


def _testing(task: ProbedTask) -> str:
    if task.folds:
        return f"every row was tested once, in {task.folds} folds"
    return "scores are on the test split"


def _judging(task: ProbedTask) -> str:
    return f"findings quote {metric_name(task.metric or MAIN_METRIC[task.kind])}"


def _for_each_task(study: StudyResults, clause: Callable[[ProbedTask], str]) -> Iterator[str]:
    """A sentence for each different clause, which names its tasks unless it holds for all."""
    several_corpora = len({place.corpus for place in study[PROBE_RESULTS]}) > 1
    tasks_of: dict[str, list[str]] = defaultdict(list)
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            name = f"{task.name} of {place.corpus}" if several_corpora else task.name
            tasks_of[clause(task)].append(name)
    for text, names in tasks_of.items():
        if len(tasks_of) == 1:
            yield f"{capital(text)}."
        else:
            yield f"For {listed(dict.fromkeys(names))}, {text}."


def baseline_methods(study: StudyResults, tables: Tables) -> Iterator[str]:
    """Which baselines ran, and on what they were fitted."""
    conditions = [name for name in tables["probes"]["condition"].unique() if is_baseline(name)]
    names = [name for name in dict.fromkeys(map(spoken, conditions)) if name != CHANCE]
    if names:
        yield f"Scores stand beside these baselines: {listed(names)}."
    if names and _chose_by_loss(study):
        yield (
            "They are linear models, averages or counts that use no language model. They were "
            "fitted to train, with dev if that had under 500 rows, and tuned on held-out rows."
        )


def _chose_by_loss(study: StudyResults) -> bool:
    """Earlier releases did not, and fitted everything to train alone."""
    return any(task.choice != "dev score" for task in _probed_tasks(study))


def statistics_methods(study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
    """The intervals and tests, as far as this study used them."""
    tasks = tables["tasks"]
    drawn = "seeds and test rows" if tables["probes"]["seed_sd"].notna().any() else "test rows"
    yield (
        f"Intervals are 95%, from {draws:,} bootstrap draws of {drawn}. A share, such as accuracy "
        "or AUROC, has Wilson's interval for the sample size that gives the draws' variance. Other "
        "scores and differences have percentile intervals."
    )
    if tasks["draws_groups"].any():
        grouped = listed(tasks.loc[tasks["draws_groups"], "task"].unique())
        yield (
            f"For {grouped}, the test rows fall into groups, and whole groups were drawn. "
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
    if _chose_by_loss(study) and (tables["comparisons"]["comparison"] == "models").any():
        yield "Where models are compared at their chosen layers, the draws vary that choice too."


def _vectors(study: StudyResults) -> Iterator[str]:
    yield from vector_sentences(study)
    probed = [results.manifest for results in study[PROBE_RESULTS].values()]
    if any(task.family for manifest in probed for task in manifest.tasks):
        yield "The SentEval tasks follow Conneau et al. 2018."


def _probes(probed: list[ProbeManifest], scores: pd.DataFrame) -> Iterator[str]:
    """Only those that ran: a kind may skip every task."""
    ran = set(scores.loc[scores["condition"] == "task", "probe"])
    yield from (
        probe.description for found in probed for probe in found.probes if probe.name in ran
    )
    if "structural" in ran:
        yield "Structural probes follow Hewitt and Manning 2019, and were trained by Adam."
    if scores["condition"].str.startswith(BESIDE).any():
        yield "Conditional probing follows Hewitt et al. 2021, with the exact linear probe."


def _checks(study: StudyResults, tables: Tables) -> Iterator[str]:
    scores = tables["probes"]
    controlled = scores.loc[scores["condition"] == "control", ["corpus", "unit"]].drop_duplicates()
    by_type = {
        typed
        for place in controlled.to_numpy()
        for typed in controls_by_type(study, *place).values()
    }
    for ran, sentence in (
        (
            "information" in set(scores["metric"]),
            "The information estimate follows Pimentel et al. 2020.",
        ),
        (False in by_type, "Sentence probes were also fitted to permuted labels."),
        (True in by_type, "Control tasks for words follow Hewitt and Liang 2019."),
        (
            len(tables["span_scores"]),
            "Span F1 reads tags as the CoNLL evaluation does (Tjong Kim Sang and Buchholz 2000).",
        ),
        (
            "code_length" in set(scores["metric"]),
            "Online code length follows Voita and Titov 2020.",
        ),
    ):
        if ran:
            yield sentence


def probing_methods(study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
    """Writes the paragraphs on the vectors, the probes, the choice of layer and the statistics."""
    probed = [results.manifest for results in study[PROBE_RESULTS].values()]
    if probed:
        yield paragraph(_vectors(study))
    if len(tables["probes"]):
        yield paragraph(_probes(probed, tables["probes"]))
        yield " ".join([*choosing_methods(study), *baseline_methods(study, tables)])
        yield " ".join([*statistics_methods(study, tables, draws), *_checks(study, tables)])
