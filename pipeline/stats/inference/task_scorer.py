"""Scores answers to a task in every metric that suits its kind.

Beside its bootstrap draws, each score gets what its intervals and tests need: the range of the
metric, what the test set is worth, and the counts of right answers for an exact test.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.bio import is_bio
from pipeline.stats.conventions import MAIN_METRIC
from pipeline.stats.inference import metrics
from pipeline.stats.inference.auroc import auroc, null_variance
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.f1 import f1_scores
from pipeline.stats.inference.intervals import SHARE, UNBOUNDED, EffectiveSize
from pipeline.stats.inference.significance import Scores
from pipeline.stats.inference.span_f1 import span_f1
from pipeline.stats.stored import EVIDENCE

# Columns of the stored predictions by name, each as (layers, seeds, examples). What belongs to the
# example, such as `gold`, is the same for every layer and seed, and is read at [0, 0].
# A joint label's `gold` and `predicted` have a last axis for its columns.
AnswerColumns = dict[str, NDArray]
# The draws of each metric by name, as (draws + 1, layers, seeds).
_MetricDraws = dict[str, NDArray]

# The range of a metric, by the last word of its name.
_BOUNDS = {
    "accuracy": SHARE,
    "auroc": SHARE,
    "uuas": SHARE,
    "f1": SHARE,
    "r2": (-np.inf, 1.0),
    "rmse": (0.0, np.inf),
    "spearman": (-1.0, 1.0),
}


class TaskScorer:
    """Scores any answers to one task's test examples.

    Args:
        kind: "classification", "regression", "distance" or "depth".
        examples: The test examples, as in `Predictions`.
        bootstrap: It must know all their sentences.
        classes: The name of the class that each code stands for. Other kinds have none.
    """

    def __init__(
        self, kind: str, examples: pd.DataFrame, bootstrap: Bootstrap, classes: list[str]
    ) -> None:
        self.kind = kind
        self.examples = examples
        self.bootstrap = bootstrap
        self.classes = classes
        self.sentences = examples["sentence"].to_numpy()
        self.folds = examples["fold"].to_numpy()
        # Examples that point into a text have its `digest`. Those with a `context` are single
        # targets, and spans can be read only from the tags of all of a sentence's words.
        tags_words = "digest" in examples and "context" not in examples
        self.marks_spans = tags_words and is_bio(classes)

    def score(self, answers: AnswerColumns, further: Collection[str]) -> dict[str, Scores]:
        """Compute each metric, with one score for each layer of `answers`.

        Args:
            answers: Those of one probe and condition.
            further: Which of macro_f1, span_f1 and auroc to compute too, where they apply.
        """
        scores = {}
        for metric, draws in self._draws(answers, further).items():
            hits = self._hits(answers) if metric == MAIN_METRIC[self.kind] else None
            class_units = self._class_units(answers["gold"][0, 0]) if metric == "auroc" else None
            scores[metric] = Scores(
                draws=self.bootstrap.over_seeds(draws),
                by_seed=draws[0],
                hits=hits,
                class_units=class_units,
                sample=self._effective_size(answers, metric, class_units),
                bounds=_BOUNDS.get(metric.split("_")[-1], UNBOUNDED),
            )
        return scores

    def _draws(self, answers: AnswerColumns, further: Collection[str]) -> _MetricDraws:
        """Compute each metric in each draw of the bootstrap."""
        if self.kind == "classification":
            return self._class_draws(answers, further)
        if self.kind == "regression":
            gold = answers["gold"]
            score = metrics.joint_regression_scores if gold.ndim == 4 else metrics.regression_scores
            return score(self.bootstrap, gold, answers["predicted"], self.sentences, self.folds)
        return self._tree_draws(answers)

    def _class_draws(self, answers: AnswerColumns, further: Collection[str]) -> _MetricDraws:
        """Compute accuracy, information where there are probabilities, and further metrics."""
        bootstrap = self.bootstrap
        sentences = self.sentences
        gold = answers["gold"][0, 0]
        predicted = answers["predicted"]

        draws = {"accuracy": bootstrap.mean(predicted == gold, sentences)}
        if np.isfinite(answers["bits"]).all():
            draws["information"] = metrics.information(bootstrap, gold, answers["bits"], sentences)
        if "macro_f1" in further:
            draws |= f1_scores(bootstrap, gold, predicted, self.classes, sentences)
        if "span_f1" in further and self.marks_spans:
            draws["span_f1"] = span_f1(bootstrap, gold, predicted, self.classes, self.examples)
        if "auroc" in further and any(name.startswith(EVIDENCE) for name in answers):
            evidence = {}
            for code, name in enumerate(self.classes):
                if EVIDENCE + name in answers:
                    evidence[code] = answers[EVIDENCE + name]
            shape = draws["accuracy"].shape
            draws["auroc"] = auroc(bootstrap, gold, evidence, sentences, self.folds, shape)
        return draws

    def _tree_draws(self, answers: AnswerColumns) -> _MetricDraws:
        """Compute the share of edges or roots that were found, and Spearman's ρ."""
        share_found = self.bootstrap.ratio(answers["found"], answers["total"][0, 0], self.sentences)
        lengths = answers["length"][0, 0]
        spearman = metrics.spearman_by_length(
            self.bootstrap, answers["spearman"], lengths, self.sentences
        )
        return {MAIN_METRIC[self.kind]: share_found, f"{self.kind}_spearman": spearman}

    def _hits(self, answers: AnswerColumns) -> NDArray | None:
        """Count each unit's right answers over all seeds, as (layers, units), if there are such."""
        if self.kind == "regression":
            return None
        if self.kind == "classification":
            correct = answers["predicted"] == answers["gold"]
        else:
            correct = answers["found"]
        return self.bootstrap.totals(correct.sum(1), self.sentences)

    def _class_units(self, gold: NDArray) -> NDArray:
        """Count the units of the bootstrap that hold each class, as (classes,)."""
        is_of_class = np.unique(gold)[:, None] == gold
        examples_by_unit = self.bootstrap.totals(is_of_class, self.sentences)
        return np.asarray(np.count_nonzero(examples_by_unit, 1))

    def _effective_size(
        self, answers: AnswerColumns, metric: str, class_units: NDArray | None
    ) -> EffectiveSize:
        """Say how many independent answers the test set is worth in this metric.

        Args:
            answers: Those that were scored.
            metric: UUAS counts edges, and other metrics count examples.
            class_units: Given for an AUROC alone, whose worth depends on its rarer classes.
        """
        draw_size = self.bootstrap.draw_size
        if metric == "uuas":
            return EffectiveSize(most=answers["total"][0, 0].sum(), least=draw_size)
        if class_units is None:
            return EffectiveSize(most=len(self.sentences), least=draw_size)

        # Near 1, an AUROC is as sure as a share of 1 / (3 × its null variance) independent answers
        # (Newcombe 2006).
        _, class_sizes = np.unique(answers["gold"][0, 0], return_counts=True)
        most = 1 / (3 * null_variance(class_sizes))
        least = 1 / (3 * null_variance(class_units)) * draw_size / self.bootstrap.units
        return EffectiveSize(most, least)
