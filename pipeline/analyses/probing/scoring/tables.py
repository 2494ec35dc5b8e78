"""Computes every table that comes from the probes.

Predictions are large, so they are read one task at a time, and only their rows of scores are kept.
The tables are made once all tasks are done, because p-values are corrected across tasks.
"""

import pandas as pd

from pipeline.analyses.probing.scoring.answers import answer_tables, join_answer_tables
from pipeline.analyses.probing.scoring.arcs import Arc, arcs
from pipeline.analyses.probing.scoring.best_layers import best_rows, best_tables
from pipeline.analyses.probing.scoring.cautions import leak_doubts, study_doubts, task_doubts
from pipeline.analyses.probing.scoring.clustering import clustering_table
from pipeline.analyses.probing.scoring.comparisons import (
    Comparison,
    comparison_table,
    comparisons,
    sensitivity_table,
)
from pipeline.analyses.probing.scoring.conditional import conditional_rows, conditional_table
from pipeline.analyses.probing.scoring.label_errors import label_error_rows, label_error_table
from pipeline.analyses.probing.scoring.predicted_values import predicted_values, prediction_table
from pipeline.analyses.probing.scoring.probe_rows import score_rows, score_table
from pipeline.analyses.probing.scoring.probed import KeyedRow, by_task
from pipeline.analyses.probing.scoring.task_rows import TaskRow, task_row, task_table
from pipeline.stats.inference.cautions import warnings_table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def probe_tables(study: StudyResults, draws: int) -> Tables:
    """Score all the probes of a study, with `draws` draws in each task's bootstrap."""
    tasks: list[TaskRow] = []
    tests: list[Comparison] = []
    answers: list[Tables] = []
    scores: list[KeyedRow] = []
    best_scores: list[KeyedRow] = []
    additions: list[KeyedRow] = []
    label_errors: list[KeyedRow] = []
    predictions: list[pd.DataFrame] = []
    edges: list[Arc] = []
    doubts = list(study_doubts(study))
    for group in by_task(study, draws):
        tasks.append(task_row(group[0]))
        tests += comparisons(group)
        answers.append(answer_tables(group))
        for probed in group:
            twin = probed.twin_among(group)
            scores += score_rows(probed, twin)
            best_scores += best_rows(probed, twin)
            additions += conditional_rows(probed)
            if probed.task.kind == "regression":
                label_errors += label_error_rows(probed)
                predictions.append(predicted_values(probed))
            edges += arcs(probed)
            doubts += task_doubts(probed, study)

    corrected_tests = comparison_table(tests)
    chosen_layer_tables = best_tables(best_scores)
    doubts += leak_doubts(chosen_layer_tables["best_layers"])
    return {
        "probes": score_table(scores),
        **chosen_layer_tables,
        "comparisons": corrected_tests,
        "conditional": conditional_table(additions),
        "label_errors": label_error_table(label_errors),
        "predictions": prediction_table(predictions),
        "layer_sensitivity": sensitivity_table(corrected_tests),
        "clustering": clustering_table(study),
        "tasks": task_table(tasks),
        "trees": pd.DataFrame(edges, columns=Arc._fields),
        "warnings": warnings_table(doubts),
        **join_answer_tables(answers),
    }
