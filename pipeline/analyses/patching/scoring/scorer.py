"""The tables of patching: the gaps, the maps, the chosen sets, and interchange."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.base import Scorer
from pipeline.analyses.patching.scoring.interchange import (
    Contrast,
    MethodScore,
    contrasts,
    method_scores,
)
from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.scoring.sets import SetScore, score_set
from pipeline.analyses.patching.stored import (
    CHOSEN,
    PATCHING_RESULTS,
    SHARE_OF_GAP,
    PatchingManifest,
)
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.stats.inference.cautions import Doubt, few_groups, warnings_table
from pipeline.stats.inference.significance import with_q_values
from pipeline.store.results import Results
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults

_EXAMPLES = 5
_MAP = ["site", "direction"]
_CELL = ["layer", "head", "position", "region"]
_INTERVAL = ["value", "ci_low", "ci_high"]
_SCORE = [*_INTERVAL, "effect", "p"]
# A unit is what a test counts as one observation: a group, or else a pair.
_SIZES = ["pairs", "units", "held_out_units"]
_EXAMPLE_COLUMNS = ["clean_text", "corrupt_text", "right", "wrong", "clean", "corrupt"]
# The columns of each table, after `run` and `model`.
_COLUMNS = {
    "patching_gaps": ["metric", "clean", "corrupt", *_INTERVAL, "p", "has_ratio", *_SIZES],
    "patching": [*_MAP, *_CELL, *_SCORE, "trivial", "chosen", "metric", "pairs"],
    "patching_top": [*_MAP, *_CELL, *_SCORE, "metric", "pairs"],
    "patching_sets": [*_MAP, *SetScore._fields, "metric"],
    "interchange": ["at", *MethodScore._fields],
    "interchange_tests": ["at", *Contrast._fields],
    "patching_examples": _EXAMPLE_COLUMNS,
}
_Row = tuple[str, tuple[Any, ...]]
"""The name of a table, and a row of it."""


class PatchingScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        rows = defaultdict(list)
        doubts = []
        for name, results in study[PATCHING_RESULTS].items():
            model = results.manifest.settings.model
            entry = _Entry(results, draws)
            for table, row in entry.rows():
                rows[table].append((name, model, *row))
            for message in (*results.manifest.warnings, entry.few_groups()):
                if message:
                    doubts.append(Doubt("patching", None, model, name, message))

        tables = {"warnings": warnings_table(doubts)}
        for table, columns in _COLUMNS.items():
            whole_numbers = {
                name: "Int64" for name in ("layer", "head", "position") if name in columns
            }
            scores = pd.DataFrame(rows[table], columns=["run", "model", *columns])
            tables[table] = scores.astype(whole_numbers)
        for table in ("patching", "patching_top", "patching_sets", "interchange_tests"):
            tables[table] = _with_verdicts(tables[table])
        return tables

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        headlines: Headlines = {}
        strongest = tables["patching_top"][tables["patching_top"]["site"] == RESIDUAL]
        for table in (strongest, tables["patching_sets"]):
            for row in table.drop_duplicates(["run", "site"]).itertuples():
                numbers = headlines.setdefault("patching", {}).setdefault(row.run, {})
                numbers[row.site] = round(row.value, 4)
        return headlines


def _with_verdicts(tests: pd.DataFrame) -> pd.DataFrame:
    """Corrects each entry's tests together. A row without a p is no test, and does not count."""
    verdicts = with_q_values(tests.dropna(subset="p"), ["run"])
    significant = verdicts["significant"].reindex(tests.index, fill_value=False)
    return tests.assign(q=verdicts["q"], significant=significant)


class _Entry:
    """The results of one entry under `patch`."""

    def __init__(self, results: Results[PatchingManifest], draws: int) -> None:
        self.manifest = results.manifest
        self.pairs = results.table("pairs")
        self.maps = results.table("maps")
        self.sets = results.table("sets")
        self.swaps = results.table("swaps")
        self.sample = PairSample(self.pairs)
        self.is_held_out = self.pairs["held_out"].to_numpy()
        self.held_out = None
        if self.is_held_out.any():
            self.held_out = PairSample(self.pairs[self.is_held_out], draws)

    def few_groups(self) -> str | None:
        """Words a warning if all pairs, or else the held-out ones, come from too few groups."""
        warning = few_groups(self.sample.bootstrap)
        if self.held_out and not warning:
            return few_groups(self.held_out.bootstrap)
        return warning

    def rows(self) -> Iterator[_Row]:
        """Yields its rows of every table. Where the prompts hardly differ, nothing is tested."""
        pairs = self.pairs
        sample = self.sample
        measures = pairs[["clean", "corrupt"]].astype(float).mean()
        held_out_units = self.held_out.bootstrap.units if self.held_out else 0
        sizes = (len(pairs), sample.bootstrap.units, held_out_units)
        gap = (self.manifest.metric, *measures, *sample.gap, sample.has_ratio, *sizes)
        yield "patching_gaps", gap
        for example in pairs[_EXAMPLE_COLUMNS][:_EXAMPLES].itertuples(index=False):
            yield "patching_examples", tuple(example)
        for (site, direction), cells in self.maps.groupby(_MAP, sort=False):
            yield from self._map_rows(site, direction, cells)

        interchange = self.manifest.settings.interchange
        if not (interchange and self.held_out and sample.has_ratio):
            return
        for place, swaps in self.swaps.groupby("place"):
            at = interchange.at[place]
            for score in method_scores(swaps, self.held_out):
                yield "interchange", (at, *score)
            for contrast in contrasts(swaps, self.held_out):
                yield "interchange_tests", (at, *contrast)

    def _map_rows(self, site: str, direction: str, cells: pd.DataFrame) -> Iterator[_Row]:
        """Scores each cell on all pairs, and the chosen cells again on the held-out ones."""
        effects = np.stack(cells["effects"])
        keys = list(zip(cells["layer"], cells["unit"], strict=True))
        is_trivial = cells["trivial"].to_numpy()
        sets = self.sets[(self.sets["site"] == site) & (self.sets["direction"] == direction)]
        held_out = self.held_out
        chosen = []
        if self.sample.has_ratio and held_out and held_out.has_ratio:
            if site == RESIDUAL:
                chosen = self._strongest(effects, is_trivial)
            elif len(sets):
                (members,) = sets[sets["draw"] == CHOSEN].itertuples()
                chosen = [
                    keys.index(key) for key in zip(members.layers, members.units, strict=True)
                ]
                yield "patching_sets", (site, direction, *score_set(sets, held_out), SHARE_OF_GAP)
            for index in chosen:
                (score,) = held_out.score(effects[[index]][:, self.is_held_out]).to_numpy()
                cell = (site, direction, *self._cell(site, *keys[index]))
                yield "patching_top", (*cell, *score, SHARE_OF_GAP, len(held_out.items))

        for index, score in enumerate(self.sample.score(effects, is_trivial).to_numpy()):
            cell = (site, direction, *self._cell(site, *keys[index]))
            marks = (is_trivial[index], index in chosen)
            yield "patching", (*cell, *score, *marks, SHARE_OF_GAP, len(self.pairs))

    def _strongest(self, effects: NDArray, is_trivial: NDArray) -> list[int]:
        """Lists the cell that closes most of the first half's gap, if a real one closes any."""
        is_first = ~self.is_held_out
        closing = effects[:, is_first].mean(1) * np.sign(self.sample.gaps[is_first].mean())
        closing[is_trivial] = 0
        return [int(closing.argmax())] if closing.max() > 0 else []

    def _cell(self, site: str, layer: int, unit: int) -> tuple[Any, ...]:
        """Gives the columns `_CELL`. Without regions, a position's is the first prompt's token."""
        if site == HEADS:
            return layer, unit, None, None
        return layer, None, unit, self.manifest.columns[unit]


SCORER = PatchingScorer()
