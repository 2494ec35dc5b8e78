"""Probes one model's dump for every task of a corpus."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError, suggest, warn
from pipeline.probes.settings import ProbeSettings
from pipeline.runtime.fingerprint import folder_digest
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.shards import read_shard
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.embeddings import Dump
from pipeline.store.folder import fresh
from pipeline.store.labels import LABELS
from pipeline.store.results import write_results
from pipeline.tasks.names import PROFILE_TASKS, TASK_GROUPS

WORD_PARAMS = (
    "seeds",
    "protocol",
    "l2",
    "training",
    "folds",
    "baselines",
    "controls",
    "code_length",
)


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    from pipeline.stages.probe_job import ProbeJob

    runtime = stage.settings(RuntimeSettings, "runtime")
    labels, dump = layout.labels(corpus, unit), Dump(layout.embeddings(model, corpus, unit))
    summary, output = LABELS.read(labels), layout.probes(model, corpus, unit)
    if unit == "word":
        shared = {key: stage.param(f"probe.{key}") for key in WORD_PARAMS}
        settings = ProbeSettings.parse(shared | {"mlp": stage.param("words.mlp")}, "probe")
        rank, tasks = stage.param("words.structural_rank"), summary["tasks"]
    else:
        settings = stage.settings(ProbeSettings, "probe")
        rank, tasks = 0, _chosen_tasks(summary, settings, corpus)
    if settings.clustering and not -dump.layers <= settings.cluster_layer < dump.layers:
        raise InputError(f"probe.cluster_layer: '{model}' has layers 0 to {dump.layers - 1}.")
    if settings.clustering and not settings.mlp:
        warn(
            "`probe.clustering` compares vectors with and without the MLP, so it needs `probe.mlp`."
        )

    jobs = [
        ProbeJob(dump.folder.resolve(), labels.resolve(), task, pooling, settings, rank, runtime)
        for pooling in dump.manifest["probe_poolings"]
        for task in tasks
    ]
    scratch = stage.scratch(folder_digest(labels), folder_digest(dump.folder))
    paths = run_jobs(jobs, scratch, runtime, stage.name)
    probed = [_unpack(read_shard(path), output, f"task_{at:02}") for at, path in enumerate(paths)]
    about = {
        "dump": dump.manifest,
        "corpus": summary.get("corpus"),
        "settings": settings.model_dump() | {"training": settings.adam.model_dump()},
        "tasks": probed,
        "skipped": {
            name: reason
            for name, reason in summary["skipped"].items()
            if unit == "word" or is_wanted(name, settings, built=not summary["corpus"]["labels"])
        },
        "group_nmi": _cluster_groups(probed, paths, settings),
    }
    write_results(output, about, {})


def is_wanted(name: str, settings: ProbeSettings, built: bool) -> bool:
    in_profile = built and name in PROFILE_TASKS
    return name in settings.tasks or (settings.profile if in_profile else "all" in settings.tasks)


def _chosen_tasks(summary: dict[str, Any], settings: ProbeSettings, corpus: str) -> list[Any]:
    known = [*(task["name"] for task in summary["tasks"]), *summary["skipped"]]
    for name in settings.tasks:
        if name not in (*known, "all"):
            warn(f"probe.tasks: the corpus '{corpus}' has no task '{name}'. {suggest(name, known)}")
    built = not summary["corpus"]["labels"]
    return [task for task in summary["tasks"] if is_wanted(task["name"], settings, built)]


def _unpack(shard: dict[str, NDArray], output: Path, prefix: str) -> dict[str, Any]:
    for name, content in shard.items():
        if name.startswith("table_"):
            path = output / f"{prefix}_{name.removeprefix('table_')}.parquet"
            fresh(path).write_bytes(content.tobytes())
    return dict(json.loads(shard["about"].item()), file=prefix)


def _cluster_groups(
    tasks: list[dict[str, Any]], paths: list[Path], settings: ProbeSettings
) -> list[Any]:
    """The second reading of Zhou et al.'s Table 3: a group's test vectors against task identity."""
    from pipeline.probes.clustering import kmeans_nmi

    members: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for task, path in zip(tasks, paths, strict=True):
        for group, names in TASK_GROUPS.items():
            if task["name"] in names and task.get("nmi"):
                members[group, task["pooling"]].append(path)
    found = []
    for (group, pooling), shards in members.items():
        if len(shards) > 1:
            views = [
                {k: v for k, v in read_shard(path).items() if k.startswith("view_")}
                for path in shards
            ]
            identity = np.repeat(range(len(views)), [len(view["view_with_mlp"]) for view in views])
            nmi = {
                key.removeprefix("view_"): kmeans_nmi(
                    np.concatenate([v[key] for v in views]), identity, settings.seeds
                )
                for key in views[0]
            }
            found.append({"group": group, "pooling": pooling, "nmi": nmi})
    return found


if __name__ == "__main__":
    run("probe", main)
