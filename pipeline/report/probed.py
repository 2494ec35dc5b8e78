"""One task as one model answered it, and the walk over all of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.report.curves import MAIN_METRIC, Curve, CurveKey, example_ids, score_task
from pipeline.report.inputs import StudyResults
from pipeline.stats.bootstrap import Bootstrap


@dataclass
class Probed:
    keys: dict[str, str]
    """model, corpus, task, unit, pooling and protocol."""
    about: dict[str, Any]
    dump: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    bootstrap: Bootstrap = field(init=False)
    curves: dict[CurveKey, Curve] = field(init=False)

    @property
    def metric(self) -> str:
        return MAIN_METRIC[self.about["kind"]]

    @property
    def probes(self) -> list[str]:
        """The plain probe, then the one with the MLP block if there is one."""
        return list(dict.fromkeys(key.probe for key in self.curves if key.condition == "task"))

    def main_curve(self, probe: str) -> Curve:
        return self.curves[CurveKey(probe, "task", self.metric)]

    def paired_draws(self, other: "Probed", probe: str) -> NDArray:
        """Its main scores on the test examples that `other` has too."""
        mine, theirs = (example_ids(side.tables["examples"]) for side in (self, other))
        if np.isin(mine, theirs).all():
            return self.main_curve(probe).draws
        curves = score_task(self.about["kind"], self.tables, self.bootstrap, theirs)
        return curves[CurveKey(probe, "task", self.metric)].draws

    def is_twin_of(self, other: "Probed") -> bool:
        same_pooling = self.keys["pooling"] == other.keys["pooling"]
        return (
            same_pooling
            and self.dump["model"]["random_twin_of"] == other.dump["model"]["weights_sha256"]
        )


def by_task(study: StudyResults, draws: int) -> Iterator[list[Probed]]:
    """Each task's results for all models, under one bootstrap. Only one task is in memory."""
    places: dict[tuple[str, str, str], list[Any]] = defaultdict(list)
    for (model, corpus, unit), stored in study.probes.items():
        for about in stored.about["tasks"]:
            places[corpus, unit, about["name"]].append((model, stored, about))
    for (corpus, unit, task), members in places.items():
        if any(about["examples"] != members[0][2]["examples"] for _, _, about in members):
            raise InputError(f"The models were probed on different {task} data. Run `dvc repro`.")
        group = []
        for model, stored, about in members:
            keys = {"model": model, "corpus": corpus, "task": task, "unit": unit}
            keys |= {"pooling": about["pooling"], "protocol": stored.about["settings"]["protocol"]}
            tables = {
                name: stored.table(f"{about['file']}_{name}")
                for name in ("runs", "examples", "predictions")
            }
            group.append(Probed(keys, about, stored.about["dump"], tables))
        bootstrap = Bootstrap(
            np.concatenate([p.tables["examples"]["sentence"] for p in group]), draws
        )
        for probed in group:
            probed.bootstrap = bootstrap
            probed.curves = score_task(probed.about["kind"], probed.tables, bootstrap)
        yield group
