"""Each stage's peak memory on a labelled table of 5,000-word texts, read in windows."""

import sys
from itertools import chain, cycle, islice
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.scale import STAGES, print_table, save_small_model
from benchmarks.studies import new_study, run_stage
from pipeline.corpora.sample.grammar import generate

ROWS = (60, 300, 1200)
WORDS = 5000


def measure(model: str, rows: int) -> dict[str, str]:
    """Gives each stage's peak memory on a table of this many texts."""
    words = cycle(chain.from_iterable(sentence.words for sentence in generate(5000, 0)))
    texts = [f"{row} {' '.join(islice(words, WORDS - 1))}" for row in range(rows)]
    corpora = {"main": {"source": "long.csv"}}
    with new_study(model, corpora=corpora, tokenize={"too_long": "window"}) as study:
        table = pd.DataFrame({"text": texts, "label": list("ab") * (rows // 2)})
        table.to_csv(study / "long.csv", index=False)
        run_stage(study, "locate")
        run_stage(study, "model", "only")
        peaks = {}
        for stage in ("prepare", "tokenize", "embed", "probe"):
            cost = run_stage(study, stage, *STAGES[stage])
            peaks[stage] = f"{cost.gigabytes:.2f} GB"
        return peaks


def main(sizes: list[int]) -> None:
    """Prints a column for each number of texts."""
    with TemporaryDirectory() as model:
        save_small_model(model)
        print_table("Texts", {size: measure(model, size) for size in sizes})


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:] or ROWS])
