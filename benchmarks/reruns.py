"""What a change to the default study costs, beside the first run of the same work."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import ROUNDS, Row
from benchmarks.studies import run, run_stage, set_params, stage_module
from pipeline.tasks.names import SENTEVAL_TASKS

_FIRST_OF_STUDY = "the study's first run"
_FIRST_OF_STAGE = "the stage's first run"


def rows() -> Iterator[Row]:
    """Runs the default study, and then changes one thing after another."""
    with TemporaryDirectory() as home:
        run(Path(home), "layerscope", "init", "study")
        study = Path(home, "study")
        yield from _whole_study(study)
        yield from _one_more_measure(study)
        yield from _one_more_seed_or_task(study)


def _whole_study(study: Path) -> Iterator[Row]:
    """Times `dvc repro`, with its start-up and that of each stage."""
    first = run(study, "dvc", "repro").seconds
    titles = []
    for number in range(ROUNDS):
        set_params(study, report={"title": f"Title {number}"})
        titles.append(run(study, "dvc", "repro").seconds)
    yield Row("The default study with another title", _FIRST_OF_STUDY, median(titles), first, None)

    set_params(study, probe={"mlp": True})
    with_mlp = run(study, "dvc", "repro").seconds
    yield Row("Then `probe.mlp=true`", _FIRST_OF_STUDY, with_mlp, first, None)


def _one_more_measure(study: Path) -> Iterator[Row]:
    """Times the stage `similarity`. A rerun's time leaves out the stage's start-up."""

    def seconds(*measures: str) -> float:
        set_params(study, similarity={"measures": list(measures)})
        return run_stage(study, "similarity", "main").seconds

    start_up = _start_up(study, "similarity", "pipeline.analyses.similarity.compute.dumps")
    for work, measures, added in (
        ("CKA as a fourth measure", ("rsa", "svcca", "pwcca"), "cka"),
        ("Procrustes as a fifth measure", ("rsa", "svcca", "pwcca", "cka"), "procrustes"),
    ):
        run(study, "layerscope", "clear")
        first = seconds(*measures)
        again = seconds(*measures, added)
        yield Row(work, _FIRST_OF_STAGE, again - start_up, first, 4)


def _one_more_seed_or_task(study: Path) -> Iterator[Row]:
    """Times GPT-2's stage `probe`, with the MLP. A rerun's time leaves out the start-up."""

    def seconds(**changes: object) -> float:
        set_params(study, probe=changes)
        return run_stage(study, "probe", "gpt2", "main").seconds

    start_up = _start_up(study, "probe")
    run(study, "layerscope", "clear")
    first = seconds(tasks=list(SENTEVAL_TASKS[:-1]))
    again = seconds(seeds=4)
    yield Row("A fourth seed of the MLP", _FIRST_OF_STAGE, again - start_up, first, 4)
    again = seconds(seeds=3, tasks="all")
    yield Row("A tenth task", _FIRST_OF_STAGE, again - start_up, first, 4)


def _start_up(study: Path, stage: str, *lazy_modules: str) -> float:
    """Times a stage's imports, with those of the modules that it imports only once it runs."""
    modules = ["pipeline.stages.preflight", stage_module(stage), *lazy_modules]
    return run(study, "python", "-c", f"import {', '.join(modules)}").seconds
