"""What every finished study has: a folder, params, and the tables of its report.

An analysis that has more to show extends `StudyFolder` in its own `notebook/study.py`.
"""

import os
from pathlib import Path

import pandas as pd

from pipeline.errors import InputError, suggest
from pipeline.notebook.arguments import as_path
from pipeline.store.layout import TABLES, stored_at
from pipeline.store.params import PARAMS, read_params
from pipeline.store.scores import SCORES_FOLDER


class StudyFolder:
    """A study on disk, opened for reading. An earlier release may have made it.

    Attributes:
        folder: Its absolute path.
        params: The content of its params.yaml.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder, "folder").resolve()
        if not (self.folder / PARAMS).is_file():
            raise InputError(f"{self.folder} is not a study: it has no {PARAMS}.")
        self.params = read_params(self.folder / PARAMS)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @property
    def tables(self) -> list[str]:
        """The names of the report's tables."""
        return sorted(path.stem for path in self._locate(TABLES).glob("*.csv"))

    def table(self, name: str) -> pd.DataFrame:
        """Reads one of the report's `tables`."""
        names = self.tables
        if not names:
            raise InputError(f"{self.folder} has no report. Run `dvc pull` or `dvc repro`.")
        if name not in names:
            raise InputError(f"The study has no table '{name}'. {suggest(name, names)}")
        # Parquet comes first, because the CSV rounds numbers and guards text against spreadsheets.
        parquet_file = self._locate(SCORES_FOLDER) / f"{name}.parquet"
        if parquet_file.exists():
            return pd.read_parquet(parquet_file)
        csv_file = self._locate(TABLES) / f"{name}.csv"
        return pd.read_csv(csv_file, keep_default_na=False, na_values=[""])

    def _locate(self, output: Path) -> Path:
        """Returns where this study keeps an output, given its path relative to any study."""
        return stored_at(self.folder, output)
