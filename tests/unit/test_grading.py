"""Files of prompts, and the graders that label their answers."""

import json

import pandas as pd
import pytest

from pipeline.analyses.generation.grading.graders import Grading
from pipeline.analyses.generation.grading.label_files import labels_from_file
from pipeline.analyses.generation.settings import Grader, GradeSettings
from pipeline.corpora.prompt_files import read_prompts
from pipeline.corpora.settings import PromptOptions
from pipeline.errors import InputError


def grade(answer, cell, **options):
    grader = Grader.parse({"accepted": "gold"} | options)
    return Grading(grader, "grade.correct", ["Which?"], [{"gold": cell}])(0, answer)


@pytest.mark.parametrize(
    ("answer", "cell", "contains", "exact"),
    [
        (" The  NETHERLANDS.", "the Netherlands", True, True),
        ("It is in Cote d’Ivoire", "Côte d'Ivoire", True, False),
        ("Nigeria", "Niger", False, False),
        ("Oman", "['Muscat', 'Oman']", True, True),
        ("Oman", ["Muscat", "Oman"], True, True),
        ("It is 3.5", "3", False, False),
        ("35", "3.5", False, False),
        ("-4", "4", False, False),
        ("About $1,000.00.", "1000", True, False),
        ("From 1914-1918", "1918", True, False),
        ("C++", "C#", False, False),
        ("首都是北京。", "北京", True, False),
        ("<think>Peru or Chile?</think>Chile", "Peru", False, False),
        ("<think>Peru or", "Peru", False, False),
        ("", "Peru", False, False),
    ],
)
def test_accepted_answers_are_compared_after_normalising(answer, cell, contains, exact):
    assert grade(answer, cell) is contains
    assert grade(answer, cell, match="exact") is exact


def test_a_pattern_grades_alone_or_picks_what_is_compared():
    assert grade("Sorry, no.", "", accepted=None, pattern="(?i)sorry")
    assert not grade("Sure.", "", accepted=None, pattern="(?i)sorry")
    assert grade("I take A, not B.", "A", pattern=r"\b([A-D])\b")
    assert not grade("It is a cat: B", "A", pattern=r"\b([A-D])\b")
    assert not grade("No idea", "A", pattern=r"\b([A-D])\b")
    assert grade("Lima", "Cusco|Lima", separator="|")
    assert grade("Lima", {"text": ["Lima"]}, accepted="gold.text")


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("", {}, "'Which\\?' has no accepted answer"),
        ("A", {}, "nearly any sentence contains"),
        ({"text": ["Lima"]}, {}, "an object with text"),
        ("Lima", {"accepted": "gould"}, "Did you mean 'gold'"),
        ("Lima", {"pattern": "("}, "no regular expression"),
        ("Lima", {"function": "mine:grade"}, "exactly one"),
    ],
)
def test_a_grader_that_cannot_be_right_is_refused(cell, options, message):
    with pytest.raises(InputError, match=message):
        grade("Lima", cell, **options)


def test_a_prompt_that_gives_its_answer_away_is_warned_of():
    rows = [{"gold": "Mexico"}, {"gold": "Peru"}]
    prompts = ["Where is Mexico City?", "Where is Lima?"]
    (warning,) = Grading(Grader(accepted="gold"), "", prompts, rows).warnings()
    assert warning.startswith("1 of 2 prompts contain")
    assert not Grading(Grader(accepted="gold"), "", prompts[::-1], rows).warnings()


@pytest.mark.parametrize("column", ["answer", "response", "label", "chosen"])
def test_no_column_beside_a_prompt_reaches_the_model(here, column):
    questions = [f"Where does the river number {number} end?" for number in range(30)]
    rows = [
        {"question": text, column: f"It ends in the sea {index}.", "rejected": "It has no end."}
        for index, text in enumerate(questions)
    ]
    (here / "prompts.json").write_text(json.dumps(rows))
    prompts, info = read_prompts(here / "prompts.json", PromptOptions())
    assert [prompt.text for prompt in prompts] == questions
    assert prompts[3].cells[column] == "It ends in the sea 3."
    assert not info.labels


def test_the_header_of_prompts_is_found_below_a_title(here):
    (here / "prompts.csv").write_text("Capitals\n\nquestion;city\nWhat is Peru's?;Lima\n")
    (prompt,), _ = read_prompts(here / "prompts.csv", PromptOptions())
    assert (prompt.text, prompt.cells["city"]) == ("What is Peru's?", "Lima")


def test_labels_come_back_by_id_in_any_order(here):
    settings = GradeSettings(source="labels.xlsx")
    rows = {"answer": ["x", "y", "z"], "ID": ["a3", "a2", "a1"], "Helpful": ["no", None, "yes"]}
    pd.DataFrame(rows).to_excel("labels.xlsx", index=False)
    ids = ["a1", "a2", "a3", "a1", "a4"]
    assert labels_from_file("helpful", settings, ids) == ["yes", None, "no", "yes", None]
    with pytest.raises(InputError, match="1 answers that the model did not give, such as a3"):
        labels_from_file("helpful", settings, ids[:2])
    with pytest.raises(
        InputError, match=r"needs the columns 'id' and 'polite'.*there is no column 'polite'"
    ):
        labels_from_file("polite", settings, ids)
    pd.DataFrame(rows | {"ID": ["a1"] * 3}).to_excel("labels.xlsx", index=False)
    with pytest.raises(InputError, match="a1 two labels"):
        labels_from_file("helpful", settings, ids)
