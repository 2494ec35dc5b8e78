"""One task's probes, baselines and checks, wherever they run."""

import io
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.probes.folds import make_rounds
from pipeline.probes.labelled import probe_labels
from pipeline.probes.runner import LayerSource
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.trees import probe_trees
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.embeddings import Dump
from pipeline.store.labels import read_task


@dataclass(frozen=True)
class ProbeJob:
    dump: Path
    labels: Path
    task: dict[str, Any]
    pooling: str
    settings: ProbeSettings
    rank: int
    runtime: RuntimeSettings

    def __call__(self) -> dict[str, NDArray]:
        dump, kind = Dump(self.dump), self.task["kind"]
        structural = kind in ("distance", "depth")
        table = read_task(self.labels, self.task)
        kept = pd.Series(dump.kept()[table["row"]])
        if structural:
            kept = kept.groupby(table["sentence"]).transform("all")
        table = table[kept].reset_index(drop=True)
        rows = table["row"].to_numpy()
        table["text"] = dump.index("text").take(rows).to_pandas()

        strata = table["label"] if kind == "classification" else np.zeros(len(table))
        splits, groups = table["split"].to_numpy(), table["group"].to_numpy()
        try:
            rounds = make_rounds(splits, groups, np.asarray(strata), self.settings.folds)
        except InputError as error:
            raise InputError(f"{self.task['name']}: {error}") from None
        read = partial(dump.vectors, self.pooling)
        source = LayerSource(
            lambda layer, examples: read(layer, rows[examples]), dump.layers, dump.width
        )
        device = choose_device(self.runtime)
        if structural:
            found = probe_trees(source, table, kind, rounds, self.rank, self.settings.seeds, device)
        else:
            found = probe_labels(source, table, kind, rounds, self.settings, device)
        about = self.task | found.about | {"pooling": self.pooling}
        shard = {f"table_{name}": _bytes_of(part) for name, part in found.tables.items()}
        shard |= {f"view_{name}": view for name, view in found.views.items()}
        return shard | {"about": np.array(json.dumps(about))}


def _bytes_of(table: pd.DataFrame) -> NDArray:
    stream = io.BytesIO()
    table.to_parquet(stream, index=False, compression="zstd")
    return np.frombuffer(stream.getvalue(), np.uint8)
