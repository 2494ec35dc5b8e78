"""The generation part of `open_study`: a model's answers, with their labels."""

import json
import warnings

import pandas as pd

from pipeline.analyses.generation.stored import (
    ANSWER_ID,
    ANSWER_RESULTS,
    GRADE_RESULTS,
    answers_folder,
    grades_folder,
)
from pipeline.errors import InputError, suggest
from pipeline.notebook.study import StudyFolder
from pipeline.store.results import read_results


class GenerationStudy(StudyFolder):
    """Reads the results of a study's `generate` and `grade`."""

    def answers(self, name: str | None = None) -> pd.DataFrame:
        """A row for each answer of an entry under `generate`, with its labels and its row."""
        entries = list(self.params.get("generate", {}))
        if name is None and len(entries) == 1:
            name = entries[0]
        if name is None or name not in entries:
            raise InputError(f"Name an entry under `generate`. {suggest(name or '', entries)}")
        stored = read_results(self._locate(answers_folder(name)), ANSWER_RESULTS).table("answers")
        table = stored[["id", "prompt", "text"]].rename(columns={"text": "answer"})
        table["tokens"] = stored["ids"].map(len)
        table["logprob"] = stored["logprobs"].map(sum).astype(float)
        table["cut_off"] = stored["cut_off"]
        table["sample"] = stored["sample"]
        grades = self._grades(name, table["id"])
        table = table.merge(grades, left_index=True, right_index=True, suffixes=("", "_label"))
        cells = pd.DataFrame(map(json.loads, stored["cells"]), index=stored.index)
        # One of the file's columns is the prompt itself.
        other_cells = cells.loc[:, ~cells.eq(stored["prompt"], axis=0).all()]
        return table.merge(other_cells, left_index=True, right_index=True, suffixes=("", "_given"))

    def _grades(self, name: str, ids: pd.Series) -> pd.DataFrame:
        """Reads a column for each label, or none if the answers have yet to be graded."""
        folder = self._locate(grades_folder(name))
        if (folder / GRADE_RESULTS.file).exists():
            grades = read_results(folder, GRADE_RESULTS).table("grades")
            # After `dvc repro generate`, the grades may still be those of earlier answers.
            if grades.pop(ANSWER_ID).equals(ids):
                return grades
        if self.params.get("grade"):
            warnings.warn("The answers are not graded yet. Run `dvc repro`.", stacklevel=3)
        return pd.DataFrame(index=ids.index)
