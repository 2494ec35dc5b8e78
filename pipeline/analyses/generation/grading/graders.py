"""Gives answers their labels: by accepted answers, by a pattern, or by the user's own function."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from pipeline.analyses.generation.grading.matching import is_only_an_article, matches
from pipeline.analyses.generation.settings import Grader
from pipeline.corpora.cells import cell_text
from pipeline.corpora.column_names import column_key
from pipeline.corpora.printed_lists import parse_printed_list
from pipeline.errors import InputError, suggest
from pipeline.registry import place_in_user_code, user_function
from pipeline.store.conversation import messages_of

Grade = bool | float | str | None
"""Whether something holds, a number, a class, or None for an answer that is left unlabelled."""

# A model that reasons first may name the right answer there, and then give another.
_REASONING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)


class Grading:
    """One grader, with the prompts whose answers it will grade.

    Whatever can be checked without an answer is checked here.

    Args:
        grader: Its params.
        key: Where those stand, for messages.
        prompts: Each one's text.
        rows: Each one's cells, by the name of their column.
    """

    def __init__(
        self, grader: Grader, key: str, prompts: Sequence[str], rows: Sequence[Mapping[str, Any]]
    ) -> None:
        self._grader = grader
        self._key = key
        self._prompts = [messages_of(prompt)[-1].content for prompt in prompts]
        self._rows = rows
        self._function = user_function(grader.function) if grader.function else None
        self._accepted = []
        if grader.accepted:
            self._accepted = [self._read_accepted(index) for index in range(len(rows))]

    def __call__(self, index: int, answer: str) -> Grade:
        """Grades an answer to the prompt with this index."""
        if self._function:
            return self._call_function(index, answer)
        answer = _REASONING.sub("", answer).strip()
        if self._grader.pattern:
            match = re.search(self._grader.pattern, answer)
            if not (match and self._accepted):
                return match is not None
            answer = match[match.lastindex or 0]
        return matches(answer, self._accepted[index], exact=self._is_exact)

    def warnings(self) -> list[str]:
        """Warns of prompts that hold an accepted answer, for which an echo would pass."""
        if not self._accepted or self._is_exact:
            return []
        pairs = zip(self._prompts, self._accepted, strict=True)
        revealing = {prompt for prompt, accepted in pairs if matches(prompt, accepted, exact=False)}
        if not revealing:
            return []
        return [
            f"{len(revealing):,} of {len(set(self._prompts)):,} prompts contain an accepted "
            "answer, so an answer that only repeats the prompt counts as right."
        ]

    @property
    def _is_exact(self) -> bool:
        """What a pattern picks out is compared whole."""
        return self._grader.match == "exact" or self._grader.pattern is not None

    def _read_accepted(self, index: int) -> list[str]:
        """Reads one prompt's accepted answers, and refuses a cell that holds none."""
        cell = self._cell(self._rows[index])
        where = f"{self._key}: under '{self._grader.accepted}', the prompt {self._quote(index)}"
        if isinstance(cell, dict):
            raise InputError(
                f"{where} has an object with {', '.join(cell)}. Name one of these after a dot."
            )
        if not isinstance(cell, list):
            text = cell_text(cell)
            # Round brackets are more often a pair of numbers than a list.
            cell = (parse_printed_list(text) if text.startswith("[") else None) or [text]
            if self._grader.separator:
                cell = text.split(self._grader.separator)
        accepted = [text for text in map(cell_text, cell) if matches(text, [text], exact=True)]
        if not accepted:
            raise InputError(f"{where} has no accepted answer. Fill it in, or remove the row.")
        if not self._is_exact and any(map(is_only_an_article, accepted)):
            raise InputError(
                f"{where} has {accepted[0]!r}, which nearly any sentence contains. Set `match: "
                "exact`, or a `pattern` that picks out the choice, such as '\\b([A-D])\\b'."
            )
        return accepted

    def _cell(self, row: Mapping[str, Any]) -> Any:
        """Finds the column of accepted answers, which may be a field such as `answers.text`."""
        name = str(self._grader.accepted)
        cells = {column_key(column): cell for column, cell in row.items()}
        if column_key(name) in cells:
            return cells[column_key(name)]
        column, _, field = name.partition(".")
        outer = cells.get(column_key(column))
        if isinstance(outer, dict) and field in outer:
            return outer[field]
        raise InputError(
            f"{self._key}.accepted: the prompts have no column '{name}'. {suggest(name, row)}"
        )

    def _call_function(self, index: int, answer: str) -> Grade:
        """Calls the user's function, and refuses what it raises and what is no label."""
        assert self._function
        name = str(self._grader.function)
        case = f"the answer {answer[:60]!r} to the prompt {self._quote(index)}"
        row = {**deepcopy(self._rows[index]), "prompt": self._prompts[index]}
        try:
            grade = self._function(answer, row)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self._key}: {name} failed{place_in_user_code(error, name)}, on {case}. "
                f"{type(error).__name__}: {error}. The answers are kept."
            ) from error
        if isinstance(grade, np.generic):
            grade = grade.item()
        if grade is None or isinstance(grade, bool) or (isinstance(grade, str) and grade.strip()):
            return grade
        if isinstance(grade, Real) and isfinite(grade):
            return float(grade)
        raise InputError(
            f"{self._key}: {name} returned {grade!r:.60} for {case}. It must return true or false, "
            "a finite number, the name of a class, or None. The answers are kept."
        )

    def _quote(self, index: int) -> str:
        return repr(self._prompts[index][:60])
