"""Building the ten tasks from 1.2 million generated sentences."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.measure import Row, require_same
from benchmarks.release import NAME, both_studies
from benchmarks.studies import run_stage, set_params
from benchmarks.turns import in_turns
from pipeline.corpora.stored import corpus_folder
from pipeline.store.layout import stored_at

SENTENCES = 1_200_000


def rows() -> Iterator[Row]:
    with both_studies("sample") as (ours, theirs):
        for side in (ours, theirs):
            (side / "data/sources/sample.yaml").write_text(
                f"generator: {{sentences: {SENTENCES}}}\n"
            )
            set_params(side, tasks={"max_examples": SENTENCES // 10})
        run_stage(theirs, "prepare", "main")
        corpus = corpus_folder("main")
        shutil.copytree(stored_at(theirs, corpus), ours / corpus)
        costs = in_turns(ours, theirs, command=("python", "-m", "pipeline.stages.tasks", "main"))
        # CoordInv, the last, has been corrected since.
        for number in range(9):
            file = Path(f"data/derived/labels/main/task_{number:02}.parquet")
            a, b = (
                pd.read_parquet(stored_at(s, file), columns=["label", "length"])
                for s in (ours, theirs)
            )
            require_same(file.name, not a.equals(b), 0)
    work = f"Ten tasks from {SENTENCES:,} sentences"
    yield Row(work, NAME, costs[0].sum(), costs[1].sum(), 3)
