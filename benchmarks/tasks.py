"""Building the ten tasks from 1.2 million generated sentences."""

import shutil
from collections.abc import Iterator

import pandas as pd

from benchmarks.measure import Row, require_same
from benchmarks.release import NAME, both_studies
from benchmarks.studies import run_stage, set_params
from benchmarks.turns import in_turns

SENTENCES = 1_200_000


def rows() -> Iterator[Row]:
    with both_studies("sample") as (ours, theirs):
        for side in (ours, theirs):
            (side / "data/sources/sample.yaml").write_text(
                f"generator: {{sentences: {SENTENCES}}}\n"
            )
            set_params(side, tasks={"max_examples": SENTENCES // 10})
        run_stage(theirs, "prepare", "main")
        shutil.copytree(theirs / "data/derived/corpora", ours / "data/derived/corpora")
        costs = in_turns(ours, theirs, command=("python", "-m", "pipeline.stages.tasks", "main"))
        # CoordInv, the last, has been corrected since.
        for number in range(9):
            file = f"data/derived/labels/main/task_{number:02}.parquet"
            a, b = (pd.read_parquet(s / file, columns=["label", "length"]) for s in (ours, theirs))
            require_same(file, not a.equals(b), 0)
    work = f"Ten tasks from {SENTENCES:,} sentences"
    yield Row(work, NAME, costs[0].sum(), costs[1].sum(), 3)
