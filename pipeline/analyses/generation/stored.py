"""What the stages `generate` and `grade` store.

They are two stages so that a new or mended grader never has the model answer again.
"""

from pathlib import Path
from typing import NamedTuple

from pipeline.analyses.generation.settings import GenerateOptions, GradeSettings
from pipeline.corpora.stored import CorpusInfo, GeneratedManifest
from pipeline.models.card import ModelCard
from pipeline.store.layout import ANSWERS
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# The two classes of a grader that says whether something holds.
YES = "yes"
NO = "no"
# In the table `grades`, this column holds the ids. No label can have such a name.
ANSWER_ID = "_id"


class StoredAnswer(NamedTuple):
    """A row of the table `answers`. The fields after `sample` are those of `Answer`."""

    id: str
    """It depends only on the prompt and the answer's text, so equal answers share it."""
    prompt: str
    prompt_ids: list[int]
    cells: str
    """The prompt's row of its file, as JSON."""
    labels: str
    """The labels and covariates that the file gives the prompt, as JSON."""
    group: str
    """The answers of one group stay in one split."""
    split: str | None
    sample: int
    text: str
    ids: list[int]
    logprobs: list[float]
    cut_off: bool
    end_id: int | None
    end_logprob: float | None


class AnswersManifest(Record):
    """Says who answered which prompts, and how."""

    settings: GenerateOptions
    model: ModelCard
    generated: GeneratedManifest
    corpus: CorpusInfo
    libraries: dict[str, str]
    warnings: list[str]


class GradesManifest(Record):
    """Describes the table `grades`, which has a row for each answer and a column for each label."""

    graders: dict[str, GradeSettings]
    """By label. Of a `source`, only the file's name is kept."""
    numeric: list[str]
    """The labels that are quantities, and not classes."""
    warnings: list[str]


ANSWER_RESULTS = Format("results/answers", 1, AnswersManifest)
GRADE_RESULTS = Format("results/grades", 1, GradesManifest)


def answers_folder(name: str) -> Path:
    """Gives the folder of the answers of this entry under `generate`."""
    return RESULTS / "answers" / name


def grades_folder(name: str) -> Path:
    """Gives the folder of their labels."""
    return RESULTS / "grades" / name


def answer_corpus_folder(name: str) -> Path:
    """Gives the folder that an entry under `corpora` names, to probe those answers."""
    return ANSWERS / name
