"""The generation part of `open_study`: a model's answers, with their labels."""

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
        """A row for each answer of an entry under `generate`, with its labels if it is graded."""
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
        folder = self._locate(grades_folder(name))
        if not (folder / GRADE_RESULTS.file).exists():
            return table
        grades = read_results(folder, GRADE_RESULTS).table("grades")
        # After `dvc repro generate`, the grades may still be those of earlier answers.
        if not grades.pop(ANSWER_ID).equals(table["id"]):
            return table
        return table.merge(grades, left_index=True, right_index=True, suffixes=("", "_label"))
