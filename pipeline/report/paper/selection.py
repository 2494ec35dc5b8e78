"""Applies one entry of `report.paper` to the scores: picks its rows, and names what they show.

Every analysis's paper figures and tables go through this, so the keys of an entry mean the same in
all of them, and a name that the study lacks is refused in the same words.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.wording import probe_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# Each key of an entry that picks rows, with the column that it looks at.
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
# If an entry names none of these, only the first is shown, within each group of `_GROUP_COLUMNS`.
_FIRST_BY_DEFAULT = ("sites", "poolings", "probes")
_GROUP_COLUMNS = ("corpus", "unit", "task", "model", "model_a", "model_b")


@dataclass
class Selection:
    """An entry of `report.paper`, together with the study that it draws on."""

    settings: PaperSettings
    study: StudyResults
    tables: Tables
    shown_names: set[str] = field(default_factory=set)
    """Every name that was passed to `label`. An entry's label for any other name is unused."""

    def select_rows(
        self, table: pd.DataFrame, needs: str, columns: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """Picks the rows that the entry asks for, in the order in which it names things.

        Of sites, poolings and probes, each model's first is taken unless the entry names them.

        Args:
            table: All the rows that could be shown.
            needs: What the study must have for there to be any, in words for the error message.
            columns: The column that a key looks at, where it is not the usual one. An empty
                name means that the key does not apply.

        Raises:
            InputError: If there is no row, or the entry names something that no row has.
        """
        if table.empty:
            raise InputError(f"the study has nothing to show here. It needs {needs}.")
        columns = _COLUMNS | dict(columns or {})
        names_by_key = {}
        for key, column in columns.items():
            names = getattr(self.settings, key)
            if names:
                names_by_key[key] = names
                _require(key, names, table.get(column))
                table = table[table[column].isin(names)]
            elif key in _FIRST_BY_DEFAULT and column in table:
                groups = table.groupby([name for name in _GROUP_COLUMNS if name in table])
                table = table[table[column] == groups[column].transform("first")]

        # The sorts are stable, so the first key is sorted last and decides the most.
        for key, names in reversed(names_by_key.items()):
            # A later key may have removed every row of a name that an earlier key asked for.
            _require(key, names, table[columns[key]])
            if key != "layers":
                positions = table[columns[key]].astype(object).map(names.index)
                table = table.iloc[positions.argsort(kind="stable")]
        return table.reset_index(drop=True)

    def model_order(self) -> dict[str, int]:
        """Gives each model's position in the entry, or in the study if the entry names none."""
        models = self.settings.models or self.study.cards
        return {model: position for position, model in enumerate(models)}

    def refuse_metric(self) -> None:
        """Refuses the key `metric`, for a figure or table that has no use for it."""
        if self.settings.metric:
            raise InputError("`metric` does not apply to it.")

    def select_metric(self, table: pd.DataFrame, column: str = "metric") -> pd.DataFrame:
        """Picks the rows in the entry's `metric`, and refuses one that the table lacks."""
        _require("metric", (self.settings.metric,), table[column])
        return table[table[column] == self.settings.metric]

    def label(self, name: str) -> str:
        """Gives the entry's own text for a name, or else the name itself."""
        self.shown_names.add(name)
        return self.settings.labels.get(name, name)

    def name_rows(self, rows: pd.DataFrame, main: str, *others: str) -> pd.Series:
        """Names each row for a reader, as in "BERT (mean, MLP)".

        Args:
            rows: Those that are shown.
            main: The column that gives the name.
            others: Further columns. Those in which the rows differ are added in brackets.

        Raises:
            InputError: If the entry's labels give two different rows the same name.
        """
        varying = [column for column in others if column in rows and rows[column].nunique() > 1]
        identities = rows[[main, *varying]]
        texts = []
        for main_value, *other_values in identities.astype(str).to_numpy():
            pairs = zip(varying, other_values, strict=True)
            details = ", ".join(self._detail(column, value) for column, value in pairs)
            name = self.label(main_value)
            texts.append(f"{name} ({details})" if details else name)
        names = pd.Series(texts, rows.index, dtype=object)
        if len(identities.drop_duplicates()) > names.nunique():
            raise InputError("`labels` gives two things the same name, so they would be merged.")
        return names

    def name_series(self, rows: pd.DataFrame) -> pd.Series:
        """Names each row's model, with its site, pooling and probe if the rows differ in them."""
        return self.name_rows(rows, "model", "site", "pooling", "probe")

    def name_tasks(self, rows: pd.DataFrame) -> pd.Series:
        """Names each row's task. The corpus and unit are added only if two tasks share a name."""
        tasks = rows.filter(["task", "corpus", "unit"]).drop_duplicates()
        if tasks["task"].is_unique:
            return self.name_rows(rows, "task")
        return self.name_rows(rows, "task", "corpus", "unit")

    def _detail(self, column: str, value: str) -> str:
        """Labels a value that stands in brackets. A probe without a label gets its usual name."""
        label = self.label(value)
        if column == "probe" and label == value:
            return probe_name(value).removesuffix(" probe")
        return label


def _require(key: str, names: tuple[object, ...], column: pd.Series | None) -> None:
    """Refuses the names under an entry's key, unless the column exists and holds them all."""
    if column is None:
        raise InputError(f"`{key}` does not apply to it.")
    available = column.dropna().unique().tolist()
    for name in names:
        if name in available:
            continue
        if key == "layers":
            layers = layer_ranges(sorted(int(layer) for layer in available))
            raise InputError(f"`layers`: it has no layer {name}, only {layers}.")
        raise InputError(f"`{key}`: it has no '{name}'. {suggest(str(name), available)}")
