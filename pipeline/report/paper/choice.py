"""The rows that an entry asks for, and what it calls things."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.wording import probe_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import RESIDUAL

# Each key that chooses rows, with its column.
_COLUMNS = {
    "corpora": "corpus",
    "runs": "run",
    "tasks": "task",
    "models": "model",
    "sites": "site",
    "poolings": "pooling",
    "probes": "probe",
    "layers": "layer",
}
_FIRST_BY_DEFAULT = ("sites", "poolings", "probes")
_OWNERS = ("corpus", "unit", "task", "model", "model_a", "model_b")


@dataclass
class Choice:
    settings: PaperSettings
    study: StudyResults
    tables: Tables
    labelled: set[str] = field(default_factory=set)

    def rows(
        self, table: pd.DataFrame, needs: str, columns: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """In the order in which the entry names things. `columns` are where they are unusual.

        Of sites, poolings and probes, each model's first is taken unless the entry names them.
        """
        if table.empty:
            raise InputError(f"the study has nothing to show here. It needs {needs}.")
        if "pooling" in table and "site" not in table:
            table = table.assign(site=RESIDUAL)
        columns = _COLUMNS | dict(columns or {})
        asked = {key: names for key in columns if (names := getattr(self.settings, key))}
        for key, column in columns.items():
            if key in asked:
                _require(key, asked[key], table.get(column))
                table = table[table[column].isin(asked[key])]
            elif key in _FIRST_BY_DEFAULT and column in table:
                owners = [name for name in _OWNERS if name in table]
                table = table[table[column] == table.groupby(owners)[column].transform("first")]
        for key, names in reversed(asked.items()):
            _require(key, names, table[columns[key]])
            if key != "layers":
                order = table[columns[key]].astype(object).map(names.index)
                table = table.iloc[order.argsort(kind="stable")]
        return table.reset_index(drop=True)

    def model_order(self) -> dict[str, int]:
        """The entry's, or else the study's."""
        return {model: at for at, model in enumerate(self.settings.models or self.study.cards)}

    def no_metric(self) -> None:
        if self.settings.metric:
            raise InputError("`metric` does not apply to it.")

    def in_metric(self, table: pd.DataFrame, column: str = "metric") -> pd.DataFrame:
        _require("metric", (self.settings.metric,), table[column])
        return table[table[column] == self.settings.metric]

    def label(self, name: str) -> str:
        self.labelled.add(name)
        return self.settings.labels.get(name, name)

    def names(self, rows: pd.DataFrame, main: str, *others: str) -> pd.Series:
        """Each row's label in `main`, with those of the `others` that differ among the rows."""
        varied = [name for name in others if name in rows and rows[name].nunique() > 1]
        names = []
        for first, *rest in rows[[main, *varied]].astype(str).to_numpy():
            own = zip(varied, rest, strict=True)
            more = ", ".join(self._label_of(column, value) for column, value in own)
            names.append(self.label(first) + (f" ({more})" if more else ""))
        named = pd.Series(names, rows.index, dtype=object)
        if len(rows[[main, *varied]].drop_duplicates()) > named.nunique():
            raise InputError("`labels` gives two things the same name, so they would be merged.")
        return named

    def series(self, rows: pd.DataFrame) -> pd.Series:
        return self.names(rows, "model", "site", "pooling", "probe")

    def tasks(self, rows: pd.DataFrame) -> pd.Series:
        """With their corpus and unit only where a name recurs."""
        places = rows.filter(["task", "corpus", "unit"]).drop_duplicates()
        return self.names(rows, "task", *([] if places["task"].is_unique else ["corpus", "unit"]))

    def _label_of(self, column: str, value: str) -> str:
        label = self.label(value)
        is_plain = column == "probe" and label == value
        return probe_name(value).removesuffix(" probe") if is_plain else label


def _require(key: str, names: tuple[object, ...], held: pd.Series | None) -> None:
    if held is None:
        raise InputError(f"`{key}` does not apply to it.")
    known = held.dropna().unique().tolist()
    for name in names:
        if name not in known and key == "layers":
            there = layer_ranges(sorted(map(int, known)))
            raise InputError(f"`layers`: it has no layer {name}, only {there}.")
        if name not in known:
            raise InputError(f"`{key}`: it has no '{name}'. {suggest(str(name), known)}")
