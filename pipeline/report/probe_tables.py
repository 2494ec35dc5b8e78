"""Every table that comes from the probes."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report import cautions, comparisons, scores, tree_drawing
from pipeline.report.inputs import StudyResults
from pipeline.report.probed import Probed, by_task
from pipeline.report.scores import Row
from pipeline.stats.significance import layer_sensitivity

_TASK_COLUMNS = "corpus unit task kind classes train dev test chance notes".split()
_CLUSTER_COLUMNS = (
    "model corpus pooling layer reading subject without_mlp with_mlp untrained_mlp".split()
)
_GAIN_KEYS = ["model_a", "corpus", "unit", "pooling_a", "task"]


def probe_tables(study: StudyResults, draws: int) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[Row]] = {
        name: [] for name in ("probes", "best", "tests", "tasks", "trees")
    }
    doubts = list(cautions.study_cautions(study))
    for group in by_task(study, draws):
        rows["tests"] += comparisons.comparison_rows(group)
        rows["tasks"].append(_task_row(group[0]))
        for probed in group:
            rows["probes"] += scores.score_rows(probed, group)
            rows["best"] += scores.best_rows(probed, group)
            rows["trees"] += tree_drawing.arc_rows(probed)
            doubts += cautions.task_cautions(probed)
    tests = comparisons.corrected(rows["tests"])
    return {
        "probes": pd.DataFrame(rows["probes"], columns=scores.SCORE_COLUMNS),
        "best_layers": pd.DataFrame(rows["best"], columns=scores.BEST_COLUMNS),
        "comparisons": tests,
        "layer_sensitivity": _sensitivity(tests),
        "clustering": pd.DataFrame(list(_cluster_rows(study)), columns=_CLUSTER_COLUMNS),
        "tasks": pd.DataFrame(rows["tasks"], columns=_TASK_COLUMNS).astype({"classes": "Int64"}),
        "trees": pd.DataFrame(rows["trees"], columns=tree_drawing.COLUMNS),
        "warnings": pd.DataFrame(doubts, columns=cautions.COLUMNS).drop_duplicates(),
    }


def _task_row(probed: Probed) -> Row:
    return (
        probed.keys
        | probed.about
        | probed.about["examples"]
        | {"notes": " ".join(probed.about["notes"])}
    )


def _sensitivity(tests: pd.DataFrame) -> pd.DataFrame:
    """Over layers 1 and up, as in the paper."""
    gains = tests[
        (tests["comparison"] == "mlp") & (tests["scope"] == "layer") & (tests["layer_a"] > 0)
    ]
    rows = []
    for key, part in gains.groupby(_GAIN_KEYS, sort=False):
        gain, sure = part["difference"].to_numpy(), part["significant"].to_numpy()
        rows.append(
            (
                *key,
                gain.mean(),
                layer_sensitivity(gain),
                (sure & (gain > 0)).sum(),
                (sure & (gain < 0)).sum(),
            )
        )
    columns = (
        "model corpus unit pooling task mean_gain sensitivity layers_better layers_worse".split()
    )
    return pd.DataFrame(rows, columns=columns)


def _cluster_rows(study: StudyResults) -> Iterator[Row]:
    for (model, corpus, _), stored in study.probes.items():
        about = stored.about
        layer = about["settings"]["cluster_layer"] % len(about["dump"]["layers"])
        place = {"model": model, "corpus": corpus, "layer": layer}
        for task in about["tasks"]:
            if "nmi" in task:
                yield (
                    place
                    | {"pooling": task["pooling"], "reading": "classes", "subject": task["name"]}
                    | task["nmi"]
                )
        for group in about["group_nmi"]:
            yield (
                place
                | {
                    "pooling": group["pooling"],
                    "reading": "task identity",
                    "subject": group["group"],
                }
                | group["nmi"]
            )
