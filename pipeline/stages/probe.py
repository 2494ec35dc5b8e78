"""Probes one model's dump for every task of a corpus."""

from pipeline.probes.plan import ProbePlan
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import probes_folder
from pipeline.runtime.jobs import run_jobs
from pipeline.stages.runner import Stage, run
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
        settings = ProbeSettings.parse(values, "probe")
        plan = ProbePlan(*inputs, settings, stage.param("words.structural_rank"), stage.kept)
    else:
        plan = ProbePlan(*inputs, stage.settings(ProbeSettings, "probe"), kept=stage.kept)
    scratch = stage.scratch(*plan.inputs())
    shards = run_jobs(plan.jobs(stage.runtime), scratch, stage.runtime, stage.name)
    plan.write(probes_folder(model, corpus, unit), shards)


if __name__ == "__main__":
    run("probe", main)
