"""The stage that probes one model's dump for every task of a corpus."""

from pipeline.analyses.probing.compute.job import baselines_started
from pipeline.analyses.probing.compute.plan import ProbePlan
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import probes_folder
from pipeline.models.stored import PINS, TUNING_PIN
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.user_code import watch_user_code
from pipeline.tasks.stored import labels_folder
from pipeline.vectors.stored import dump_folder

# The keys under `probe` that hold for words too.
WORD_PARAMS = (
    "seeds protocol l2 training folds baselines controls code_length metric fpr beyond_layer keep"
).split()


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    """Runs a job for each task, site and pooling, and gathers their results."""
    if unit == "word":
        settings = _word_settings(stage)
        structural_rank = stage.param("words.structural_rank")
    else:
        settings = _sentence_settings(stage)
        structural_rank = 0
    watch_user_code(stage, "probe", settings.kinds)
    dump = dump_folder(model, corpus, unit)
    plan = ProbePlan(dump, labels_folder(corpus, unit), settings, structural_rank, stage.cache)
    hold = stage.hold(*plan.inputs())
    with baselines_started(plan.jobs(stage.runtime), stage.runtime) as jobs:
        shards = run_jobs(jobs, hold, stage.runtime, stage.name)
    plan.write(probes_folder(model, corpus, unit), shards)


def _word_settings(stage: Stage) -> ProbeSettings:
    """Reads the params that words share with sentences, and the kinds of probe under `words`."""
    values = {key: stage.param(f"probe.{key}") for key in WORD_PARAMS}
    values["mlp"] = stage.param("words.mlp")
    values["kinds"] = stage.param("words.kinds")
    return ProbeSettings.parse(values, "probe")


def _sentence_settings(stage: Stage) -> ProbeSettings:
    """Reads the params under `probe`. In a study with tuned models, `folds: auto` means none."""
    settings = stage.settings(ProbeSettings, "probe")
    if settings.folds == "auto" and TUNING_PIN.read(PINS).has_tuned_models:
        # Only the test split is held out from tuning, and all models must share their rows.
        return settings.model_copy(update={"folds": 0})
    return settings


if __name__ == "__main__":
    run("probe", main)
