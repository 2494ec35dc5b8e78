"""The probe's scores on three real tasks of a few hundred rows, beside scikit-learn's.

Both sides get the same five outer folds, and choose their penalty inside each. Run it with
`python -m benchmarks.small_tasks DATA`, where DATA holds `world_models/world_place.csv` of Gurnee
and Tegmark 2024, `geometry_of_truth/cities.csv` of Marks and Tegmark 2023, and
`semeval2010_task8/TRAIN_FILE.TXT`.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import api

_SAMPLES = 8


class SmallTask(NamedTuple):
    """A label to probe for, with the groups of examples that must share a fold."""

    title: str
    vectors: NDArray
    """As (layers, examples, width)."""
    labels: NDArray
    groups: NDArray


def small_tasks(data: Path, seed: int) -> Iterator[SmallTask]:
    """Embeds one random sample of each corpus."""
    places = pd.read_csv(data / "world_models/world_place.csv").sample(235, random_state=seed)
    vectors = api.embed("distilbert/distilgpt2", places["name"], layers=[1, 2, 3])
    longitudes = places["longitude"].to_numpy()
    yield SmallTask("Longitude, distilgpt2", vectors, longitudes, np.arange(len(places)))

    cities = pd.read_csv(data / "geometry_of_truth/cities.csv")
    drawn = cities["city"].drop_duplicates().sample(150, random_state=seed)
    cities = cities[cities["city"].isin(drawn)]
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    vectors = api.embed(model, cities["statement"], "last", layers=[10, 15, 20])
    truth = cities["label"].to_numpy()
    yield SmallTask("Truth, SmolLM2", vectors, truth, cities["city"].to_numpy())

    relations = api.read_corpus(data / "semeval2010_task8/TRAIN_FILE.TXT")
    commonest = relations["label"].value_counts().drop("Other").index[:4]
    relations = relations[relations["label"].isin(commonest)].sample(300, random_state=seed)
    model = "sentence-transformers/all-MiniLM-L6-v2"
    vectors = api.embed(model, relations["text"], "mean", layers=[1, 3, 5])
    labels = relations["label"].to_numpy()
    yield SmallTask("Four relations, MiniLM", vectors, labels, np.arange(len(relations)))


def both_scores(task: SmallTask) -> tuple[NDArray, NDArray]:
    """Gives our scores and scikit-learn's, by layer: R² or accuracy, over the pooled test folds."""
    is_regression = task.labels.dtype.kind == "f"
    vectors = np.asarray(task.vectors)
    ours = np.empty((len(vectors), len(task.labels)), task.labels.dtype)
    theirs = np.empty_like(ours)
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(ours.T, None, task.groups):
        labels = task.labels[train]
        groups = task.groups[train]
        probe = api.fit_probe(vectors[:, train], labels, groups=groups)
        ours[:, test] = probe.predict(vectors[:, test])
        inner_folds = list(GroupKFold(5).split(train, None, groups))
        for layer, features in enumerate(vectors):
            if is_regression:
                peer = RidgeCV(np.logspace(-2, 6, 33))
            else:
                peer = LogisticRegressionCV(cv=inner_folds, max_iter=1000)
            with warnings.catch_warnings(action="ignore"):
                fitted = make_pipeline(StandardScaler(), peer).fit(features[train], labels)
            theirs[layer, test] = fitted.predict(features[test])
    score = r2_score if is_regression else accuracy_score
    our_scores = [score(task.labels, answers) for answers in ours]
    their_scores = [score(task.labels, answers) for answers in theirs]
    return np.array(our_scores), np.array(their_scores)


def main(data: Path) -> None:
    """Prints each task's mean over layers and samples, and the difference's standard error."""
    means = defaultdict(list)
    for seed in range(_SAMPLES):
        for task in small_tasks(data, seed):
            means[task.title].append(np.mean(both_scores(task), 1))
    print("| Task | Layerscope | scikit-learn | Difference |\n|---|---|---|---|")
    for title, samples in means.items():
        ours, theirs = np.transpose(samples)
        difference = f"{np.mean(ours - theirs):+.3f} ± {stats.sem(ours - theirs):.3f}"
        print(f"| {title} | {ours.mean():.3f} | {theirs.mean():.3f} | {difference} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
