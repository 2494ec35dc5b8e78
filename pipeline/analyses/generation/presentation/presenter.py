"""Generation's part of the report: how many answers there are, their labels, and some examples."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.generation.presentation.wording import (
    describe_decoding,
    describe_grader,
    describe_prompting,
    shown_answer,
    shown_prompt,
)
from pipeline.analyses.generation.stored import ANSWER_RESULTS, GRADE_RESULTS
from pipeline.report.blocks import Finding, Section
from pipeline.report.estimate import Estimate
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.report.privacy import withhold_quotations
from pipeline.report.table import Table
from pipeline.report.wording import join_with_and, paragraph
from pipeline.runtime.terminal import count_of
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_CONFIDENCE = (
    "The model's own confidence is a linear probe of how probable it found its answer: the sum, "
    "the mean, the least and the first of the tokens' log-probabilities, and the probabilities of "
    "the whole answer and of its least likely token. It also knows whether the answer was cut off."
)


class GenerationPresenter(Presenter):
    leads = True
    files = {
        "answer_counts": "How many answers each model gave, and how many were cut off.",
        "grades": "How the answers were graded.",
    }
    terms = (Term("Own confidence", "own confidence", _CONFIDENCE),)

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        warnings = withhold_quotations(tables["warnings"], ["answers"])
        return self.without_examples(tables) | {"warnings": warnings}

    def without_examples(self, tables: Tables) -> Tables:
        return {"answer_examples": tables["answer_examples"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterator[Finding]:
        for run in tables["answer_counts"].itertuples():
            heading = f"The answers of {run.model} ({run.run})"
            limit = study[ANSWER_RESULTS][run.run].manifest.settings.max_new_tokens
            yield Finding(heading, _describe_counts(run, limit), (run.model,))
            grades = tables["grades"][tables["grades"]["run"] == run.run]
            for label, rows in grades.groupby("label", sort=False):
                yield Finding(heading, _describe_label(label, rows), (run.model,))

    def sections(self, study: StudyResults, tables: Tables) -> Iterator[Section]:
        section = Section("Answers")
        for (run, model), rows in tables["answer_examples"].groupby(["run", "model"], sort=False):
            cells = {
                "Prompt": rows["prompt"].map(shown_prompt).tolist(),
                "Answer": list(map(shown_answer, rows["answer"], rows["cut_off"])),
            }
            if rows["labels"].any():
                cells["Labels"] = rows["labels"].tolist()
            caption = f"{count_of(len(rows), 'answer')} of {model} ({run}), drawn at random."
            table = Table(f"{run}_answers", caption, pd.DataFrame(cells), models=(model,))
            section.blocks.append(table)
        if section.blocks:
            yield section

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterator[str]:
        for name, results in study[ANSWER_RESULTS].items():
            settings = results.manifest.settings
            prompting = describe_prompting(settings.model, results.manifest.generated.prompt)
            sentences = [f"For the answers {name}, {prompting}", describe_decoding(settings)]
            graders = study[GRADE_RESULTS][name].manifest.graders
            for label, grader in graders.items():
                if grader.source:
                    sentences.append(f"The label {label} comes from the file {grader.source}.")
                else:
                    sentences.append(f"The label {label} is {describe_grader(grader)}.")
            if graders:
                sentences.append("An answer that was cut off is graded as it stands.")
                sentences.append("Intervals resample whole prompts, or groups of prompts.")
            sentences.append(
                f"Wherever these answers are probed, {settings.model} reads the very tokens that "
                "it generated."
            )
            yield paragraph(sentences)


def _describe_counts(run: Any, limit: int) -> str:
    text = f"It gave {count_of(run.answers, 'answer')} to {count_of(run.prompts, 'prompt')}."
    if not run.cut_off:
        return f"{text} None was cut off."
    verb = "was" if run.cut_off == 1 else "were"
    return (
        f"{text} {run.cut_off:,} of them {verb} cut off at the limit of {count_of(limit, 'token')}."
    )


def _describe_label(label: str, rows: pd.DataFrame) -> str:
    """Gives a label's mean, or the share of each of its classes."""
    first = rows.iloc[0]
    answers = count_of(first["examples"], "graded answer")
    if first["metric"] == "mean":
        return f"Over {answers}, the mean of {label} is {Estimate.from_row(first)}."
    shares = [f"'{row.grade}' for {Estimate.from_row(row)}" for row in rows.itertuples()]
    text = f"Of {answers}, {label} is {join_with_and(shares)}."
    for row in rows[rows["depends_on_cut_off"]].itertuples():
        finished = Estimate(row.if_finished, row.metric)
        cut_off = Estimate(row.if_cut_off, row.metric)
        text += (
            f" It is '{row.grade}' for {finished} of the answers that ended, and for {cut_off} of "
            "those that were cut off."
        )
    return text


PRESENTER = GenerationPresenter()
