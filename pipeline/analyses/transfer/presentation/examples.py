"""The tables of examples from the tested corpora, with the answer of each probe that came there."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.views import series_name
from pipeline.report.blocks import Fold
from pipeline.report.excerpts import shorten_text
from pipeline.report.table import Table

_TABLE_KEYS = ["tested_on", "unit", "tested_task", "model", "site", "pooling"]
_MOST_OPEN_TABLES = 2


def example_folds(examples: pd.DataFrame) -> Iterator[Fold]:
    """Gives a fold for each tested corpus. `examples` is the table `transfer_examples`."""
    folded = len(examples.drop_duplicates(_TABLE_KEYS)) > _MOST_OPEN_TABLES
    for corpus, corpus_rows in examples.groupby("tested_on", sort=False):
        tables = [_table(rows) for _, rows in corpus_rows.groupby(_TABLE_KEYS, sort=False)]
        yield Fold(f"Examples from {corpus}", tables, folded)


def _table(rows: pd.DataFrame) -> Table:
    """Shows one task and view, with a column of answers for each corpus that lent a probe."""
    first = rows.iloc[0]
    examples = rows.drop_duplicates("example").set_index("example")
    cells = pd.DataFrame({"Text": examples["text"].map(shorten_text), "Label": examples["label"]})
    for corpus, answers in rows.groupby("trained_on", sort=False):
        cells[f"Answer of the probe from {corpus}"] = answers.set_index("example")["predicted"]
    name = series_name(first["model"], first["site"], first["pooling"])
    caption = (
        f"Test examples of {first['tested_task']} in {first['tested_on']}, drawn at random, with "
        f"the answers of the linear probes of {name}."
    )
    return Table("transfer_examples", caption, cells.fillna("not tested"), models=(first["model"],))
