"""Selects the rows of transfer.csv that the findings, the section and the paper table quote."""

import pandas as pd

# These are quoted beside the metric that a task is judged by, wherever the task has them.
_ALWAYS_QUOTED = ["accuracy", "auroc", "span_f1", "spearman"]


def quoted_scores(transfer: pd.DataFrame) -> pd.DataFrame:
    """Keeps the metrics that are quoted, and adds the column `matrix`, a title for each matrix.

    Scores of answers, such as accuracy, are quoted beside scores of ranks, such as AUROC. A shift
    between two corpora spoils only the first kind.
    """
    transfer = transfer.assign(matrix=_matrix_titles(transfer))
    # If one corpus is judged by a metric, the whole matrix is shown in that metric.
    is_judged_by = transfer["chosen_by"] == transfer["metric"]
    by_matrix = is_judged_by.groupby([transfer["unit"], transfer["matrix"], transfer["metric"]])
    is_any_judged_by = by_matrix.transform("any").astype(bool)
    return transfer[is_any_judged_by | transfer["metric"].isin(_ALWAYS_QUOTED)]


def _matrix_titles(transfer: pd.DataFrame) -> pd.Series:
    """Names the matrix of each row, which as a rule is that of its task.

    Tasks that were tested on each other share a matrix, whatever each corpus calls its task.
    """
    trained = list(zip(transfer["unit"], transfer["trained_on"], transfer["task"], strict=True))
    tested = zip(transfer["unit"], transfer["tested_on"], transfer["tested_task"], strict=True)
    linked: dict[tuple[str, str, str], set[tuple[str, str, str]]] = {}
    for first, second in set(zip(trained, tested, strict=True)):
        members = linked.get(first, {first}) | linked.get(second, {second})
        linked |= dict.fromkeys(members, members)
    titles = [" / ".join(sorted({name for _, _, name in linked[task]})) for task in trained]
    return pd.Series(titles, transfer.index, dtype=object)
