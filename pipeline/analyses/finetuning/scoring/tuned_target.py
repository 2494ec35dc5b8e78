"""Reads and scores what each tuned model answered, for the tables to share."""

from pipeline.analyses.finetuning.stored import TUNING_RESULTS, Target, target_prefix
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import score_task
from pipeline.stats.stored import Predictions
from pipeline.store.study_results import StudyResults

LOWER_IS_BETTER = ("rmse",)


class TunedTarget:
    """The test predictions of one tuned model for one target, with their scores.

    They are scored as a probe's are. So each score is the `best` of a curve that has one layer. The
    model's curves have the condition `task`, and all others are those of baselines.
    """

    def __init__(self, model: str, target: Target, tables: Predictions, draws: int) -> None:
        self.model = model
        self.target = target
        self.tables = tables
        self.bootstrap = Bootstrap.of([tables.examples], draws)
        kind = "classification" if target.classes else "regression"
        self.curves = score_task(kind, tables, self.bootstrap, ["macro_f1"])


def read_tuned_targets(study: StudyResults, draws: int) -> list[TunedTarget]:
    """Scores every target of every tuned model, with a bootstrap of `draws` draws for each."""
    tuned_targets = []
    for model, results in study[TUNING_RESULTS].items():
        for index, target in enumerate(results.manifest.targets):
            tables = Predictions.read(results, target_prefix(index))
            tuned_targets.append(TunedTarget(model, target, tables, draws))
    return tuned_targets
