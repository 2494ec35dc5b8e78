"""The stage that probes one corpus's tasks by head, and by a few neurons."""

import shutil

from pipeline.analyses.components.compute.tasks import FINISHED_TASK, plan_jobs
from pipeline.analyses.components.settings import ComponentSettings
from pipeline.analyses.components.stored import (
    COMPONENT_RESULTS,
    ComponentsManifest,
    components_folder,
)
from pipeline.errors import warn
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.stage import Stage, run
from pipeline.store.folder import fresh
from pipeline.store.results import write_results


def main(stage: Stage, corpus: str) -> None:
    """Runs a job for each task, model and site, and gathers their tables."""
    settings = stage.settings(ComponentSettings, f"components.{corpus}")
    jobs, warnings = plan_jobs(corpus, stage.models_by_unit(), settings, stage.runtime, stage.cache)
    for message in warnings:
        warn(message)
    jobs_by_key = {job.key: job for job in jobs}
    finished = run_jobs(jobs_by_key, stage.hold(*jobs_by_key), stage.runtime, stage.name)

    folder = components_folder(corpus)
    tasks = []
    for number, key in enumerate(jobs_by_key):
        shard = finished[key].read_shard()
        prefix = f"task_{number:02}"
        for file in shard.glob("*.parquet"):
            shutil.copyfile(file, fresh(folder / f"{prefix}_{file.name}"))
        tasks.append(FINISHED_TASK.read(shard).model_copy(update={"file": prefix}))
    manifest = ComponentsManifest(settings=settings, tasks=tasks, warnings=warnings)
    write_results(folder, COMPONENT_RESULTS, manifest, {})


if __name__ == "__main__":
    run("components", main)
