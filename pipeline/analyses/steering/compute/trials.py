"""Runs trials of a direction on one split of the prompts, and measures each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.generation.compute.jobs import ModelJobs, Unchanged
from pipeline.analyses.generation.grading.graders import Grading
from pipeline.analyses.steering.compute.damage import (
    Damage,
    NeutralTexts,
    measure_damage,
    repetition,
    with_instruction,
)
from pipeline.analyses.steering.compute.direction import Direction
from pipeline.analyses.steering.settings import SteerOptions
from pipeline.analyses.steering.stored import ABLATE, ASK, REAL, Trial
from pipeline.corpora.prompt_files import Prompt
from pipeline.errors import InputError
from pipeline.models.hooks import AnyHook
from pipeline.models.language_model import LanguageModel
from pipeline.models.prefill import Hooks
from pipeline.models.settings import TEXT
from pipeline.models.sites import Site
from pipeline.models.writing import Answer
from pipeline.store.cache import content_key
from pipeline.store.conversation import last_message_start


class Measurement(NamedTuple):
    """What the model did in one trial."""

    answers: pd.DataFrame
    """A row an answer: its `prompt`'s number, `text`, `cut_off`, `behaviour` and `repetition`."""
    neutral: pd.DataFrame
    """A row of `Damage` for each neutral text."""

    def bits_per_token(self, column: str = "bits") -> float:
        """Averages the surprisal, or the `divergence`, over all neutral tokens."""
        return float(self.neutral[column].sum() / self.neutral["tokens"].sum())


@dataclass(frozen=True)
class _Change:
    """A trial as a `Condition` of the model."""

    action: str
    directions: tuple[Direction, ...]
    strength: float
    tokens: str

    @property
    def key(self) -> str:
        if not self.directions:
            return Unchanged.key
        layers = [direction.layer for direction in self.directions]
        vectors = [direction.vector for direction in self.directions]
        return content_key(self.action, self.strength, self.tokens, layers, *vectors)

    def hooks(self, model: LanguageModel) -> Hooks:
        hooks: dict[Site, AnyHook] = {}
        for direction in self.directions:
            if self.action == ABLATE:
                hooks |= direction.ablate().hooks(model)
            else:
                hooks |= direction.add(self.strength, tokens=self.tokens).hooks(model)
        return hooks


class TrialRunner:
    """The prompts and the neutral texts of one split. They are checked before any model runs.

    Attributes:
        requests: The prompts as the model reads them.
        warnings: What a reader must know about the prompts and their grader.
    """

    def __init__(
        self,
        model: ModelJobs,
        settings: SteerOptions,
        key: str,
        prompts: Sequence[Prompt],
        neutral: NeutralTexts,
    ) -> None:
        self._model = model
        self._settings = settings
        self._key = f"{key}.behaviour"
        self._neutral = neutral
        texts = [prompt.text for prompt in prompts]
        self._grading = Grading(settings.behaviour, self._key, texts, [p.cells for p in prompts])
        self.requests = model.prompting.requests(texts, settings)
        self.warnings = [*self.requests.warnings, *self._grading.warnings()]
        if settings.ask:
            instructed = [_with_instruction(text, settings.ask) for text in texts]
            self._instructed_requests = model.prompting.requests(instructed, settings).requests

    def run(
        self, trials: Sequence[Trial], directions: Mapping[int, Direction], split: str
    ) -> dict[Trial, Measurement]:
        """Measure the trials. They are run together, so that they share what they can."""
        measurements = {}
        for is_asked in (False, True):
            group = [trial for trial in trials if (trial.action == ASK) == is_asked]
            if not group:
                continue
            requests = self.requests.requests
            neutral = self._neutral
            if is_asked:
                requests = self._instructed_requests
                instruction = str(self._settings.ask).replace(TEXT, "")
                neutral = with_instruction(neutral, instruction, self._model.prompting)
            changes = [self._change(trial, directions) for trial in group]
            answers = self._model.answers(requests, self._settings, changes, f"{split} answers")
            damage = self._model.run(
                measure_damage, [neutral], changes, f"{split} damage", "text", [len(neutral.texts)]
            )
            for trial, trial_answers, (rows,) in zip(group, answers, damage, strict=True):
                table = pd.DataFrame(rows, columns=Damage._fields)
                measurements[trial] = Measurement(self._grade(trial_answers), table)
        return measurements

    def _change(self, trial: Trial, directions: Mapping[int, Direction]) -> _Change:
        """Give a trial the direction of each of its layers, or random ones of the same lengths."""
        used = [directions[layer] for layer in trial.layers]
        if trial.draw != REAL:
            # One draw serves every layer and strength, as one concept does.
            random = np.random.default_rng([self._settings.seed, trial.draw])
            vector = random.standard_normal(len(used[0].vector))
            unit = vector / np.linalg.norm(vector)
            used = [replace(direction, vector=direction.length * unit) for direction in used]
        return _Change(trial.action, tuple(used), trial.strength, self._settings.tokens)

    def _grade(self, answers: Sequence[Answer]) -> pd.DataFrame:
        rows = []
        for index, answer in enumerate(answers):
            prompt = index // self._settings.samples
            grade = self._grading(prompt, answer.text)
            if not isinstance(grade, bool | float):
                raise InputError(
                    f"{self._key}: {self._settings.behaviour.function} returned {grade!r} for the "
                    f"answer {answer.text[:60]!r}. Steering needs true or false, or a number. The "
                    "answers are kept."
                )
            rows.append((prompt, answer.text, answer.cut_off, grade, repetition(answer.ids)))
        return pd.DataFrame(rows, columns=["prompt", "text", "cut_off", "behaviour", "repetition"])


def _with_instruction(prompt: str, instruction: str) -> str:
    """Put an instruction before a prompt's last message, or around it."""
    start = last_message_start(prompt)
    template = instruction if TEXT in instruction else f"{instruction}\n\n{TEXT}"
    return prompt[:start] + template.replace(TEXT, prompt[start:])
