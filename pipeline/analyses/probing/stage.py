"""Probes one model's dump for every task of a corpus."""

from pipeline.analyses.probing.compute.plan import ProbePlan
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import TUNING_PIN, probes_folder
from pipeline.models.stored import PINS
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.stage import Stage, run
from pipeline.tasks.stored import labels_folder
from pipeline.vectors.stored import dump_folder

# The keys under `probe` that hold for words too.
WORD_PARAMS = (
    "seeds protocol l2 training folds baselines controls code_length metric beyond_layer keep"
).split()


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    inputs = dump_folder(model, corpus, unit), labels_folder(corpus, unit)
    if unit == "word":
        values = {key: stage.param(f"probe.{key}") for key in WORD_PARAMS}
        values |= {"mlp": stage.param("words.mlp"), "kinds": stage.param("words.kinds")}
        settings, rank = ProbeSettings.parse(values, "probe"), stage.param("words.structural_rank")
    else:
        settings, rank = stage.settings(ProbeSettings, "probe"), 0
        if settings.folds == "auto" and TUNING_PIN.read(PINS).has_tuned_models:
            # Only the test split is held out from tuning, and all models must share their rows.
            settings = settings.model_copy(update={"folds": 0})
    plan = ProbePlan(*inputs, settings, rank, stage.cache)
    scratch = stage.scratch(*plan.inputs())
    shards = run_jobs(plan.jobs(stage.runtime), scratch, stage.runtime, stage.name)
    plan.write(probes_folder(model, corpus, unit), shards)


if __name__ == "__main__":
    run("probe", main)
