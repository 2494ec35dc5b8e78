"""The default study, and what each change to it then costs."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import ROUNDS, Row
from benchmarks.release import NAME, both_studies, require_same_results
from benchmarks.studies import run, run_stage, set_params
from benchmarks.turns import in_turns
from pipeline.tasks.names import SENTEVAL_TASKS

_FIRST = "the stage's first run"


def rows() -> Iterator[Row]:
    with both_studies("sample") as sides:
        ours, theirs = in_turns(*sides)
        require_same_results(*sides)
        yield Row("The default study: embedding", NAME, ours["embed"], theirs["embed"], None)
        rest = [side.sum() - side["embed"] for side in (ours, theirs)]
        yield Row("The default study: all else", NAME, rest[0], rest[1], 2)
        yield Row("Its four measures", NAME, ours["similarity"], theirs["similarity"], 2.5)

        titles: list[list[float]] = [[], []]
        for number in range(ROUNDS):
            for side, own in zip(sides, titles, strict=True):
                set_params(side, report={"title": f"Title {number}"})
                own.append(in_turns(side)[0].sum())
        yield Row("Then another title", NAME, median(titles[0]), median(titles[1]), 2)

        for side in sides:
            set_params(side, probe={"mlp": True})
        with_mlp, theirs = in_turns(*sides)
        yield Row("Then `probe.mlp=true`", NAME, with_mlp.sum(), theirs.sum(), 3)
        yield from _one_more(sides[0], ours["similarity"])


def _one_more(study: Path, four_measures: float) -> Iterator[Row]:
    """Each rerun is timed without the seconds that its stage takes to start."""

    def seconds(stage: str, *arguments: str, **changes: object) -> float:
        set_params(study, **{stage: changes})
        return run_stage(study, stage, *arguments).seconds

    def start_up(*modules: str) -> float:
        imports = ", ".join(f"pipeline.{name}" for name in ("stages.preflight", *modules))
        return run(study, "python", "-c", f"import {imports}").seconds

    probe, similarity = ("probe", "gpt2", "main"), ("similarity", "main")
    spared = start_up("stages.similarity", "similarity.dumps")
    again = seconds(*similarity, measures=["rsa", "svcca", "pwcca", "cka", "procrustes"])
    yield Row("Procrustes as a fifth measure", _FIRST, again - spared, four_measures, 4)
    run(study, "layerscope", "clear")
    first = seconds(*similarity, measures=["rsa", "svcca", "pwcca"])
    again = seconds(*similarity, measures=["rsa", "svcca", "pwcca", "cka"])
    yield Row("CKA as a fourth measure", _FIRST, again - spared, first, 4)

    spared = start_up("stages.probe")
    first = seconds(*probe, tasks=list(SENTEVAL_TASKS[:-1]))
    again = seconds(*probe, seeds=4)
    yield Row("A fourth seed of the MLP", _FIRST, again - spared, first, 4)
    again = seconds(*probe, seeds=3, tasks="all")
    yield Row("A tenth task", _FIRST, again - spared, first, 4)
