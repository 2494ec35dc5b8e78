"""The section "Terms", which explains the terms that a page uses and no others."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.report.blocks import Note, Section


class Term(NamedTuple):
    """An entry of the glossary."""

    name: str
    pattern: str
    """A regular expression. The term is explained if the page matches it."""
    meaning: str


# These belong to no one analysis.
_COMMON_TERMS = (
    Term(
        "Layer",
        "layer",
        "Layer 0 is the embeddings, and layer n the output of the model's nth block, or of its "
        "attention, MLP, heads or neurons where those are named. Vectors computed elsewhere are "
        "numbered as given.",
    ),
    Term(
        "Folds",
        r"\bfolds?\b",
        "The examples are divided into parts. Each part is tested in turn, by a probe that was "
        "fitted and chosen on the others, so that a small corpus gives many test rows.",
    ),
    Term(
        "Interval",
        "interval",
        "The range in brackets, as a band or as whiskers: where the score may lie on other test"
        " examples, with 95% confidence.",
    ),
    Term("Points", r"\bpoints", "Percentage points: from 80% to 85% is 5 points."),
    Term(
        "Shown, significant",
        "shown|significant",
        "The difference passes a test at 5%. Tests are corrected for multiple comparisons, as the "
        "methods say, and intervals are not. What is not shown may still be there, if the test "
        "examples are few.",
    ),
    Term("cls", r"\bcls\b", "The vector of the special token that opens the input, [CLS] in BERT."),
    Term("mean", r"\(mean\b", "The mean of the vectors of the text's or word's own tokens."),
    Term("max", r"\(max\b", "Each neuron's largest value over the text's own tokens."),
    Term("first", r"\(first\b", "The vector of a word's first token."),
    Term("last", r"\(last\b", "The vector of the text's or word's own last token."),
    Term("end", r"\(end\b", "The vector of the last token of the whole prompt."),
    Term("before", r"\(before\b", "The vector of the last token before the answer."),
    Term(
        "Chance",
        "chance",
        "What can be had without looking at the example. As a baseline it always gives the "
        "commonest class or the mean, and the CSV files call it `majority` or `mean`.",
    ),
    Term(
        "Baseline",
        "baseline",
        "An answer that uses no trained model. A probe says something of the model only as far "
        "as it beats them all.",
    ),
    Term("Length", r"\blength\b", "A baseline that knows only how long the text or word is."),
    Term("Bag of words", "bag of words", "A baseline that knows the words, but not their order."),
    Term("Word identity", "word identity", "A baseline that gives each word its commonest label."),
    Term(
        "Surface forms",
        "surface forms",
        "A baseline that knows words, their endings and their neighbours, and the text's case, "
        "spacing and punctuation.",
    ),
    Term(
        "Length and frequency",
        "length and frequency",
        "A baseline for numbers that knows how long and how common the words are.",
    ),
    Term("Random weights", "random weights", "The same probe on the same model, untrained."),
    Term(
        "AUROC",
        "AUROC",
        "How often an example of a class is ranked above one that is not. Chance is 0.5.",
    ),
    Term(
        "Macro-F1",
        "macro-F1",
        "The mean of the classes' F1 scores, so that rare ones count in full.",
    ),
    Term("R²", "R²", "The share of the variance that is explained. The mean alone has 0."),
    Term("BOS", r"\bBOS\b", "The token that marks the beginning of a text."),
)


def glossary_section(page: str, analysis_terms: Iterable[Term]) -> Section:
    """Explains each term that occurs in `page`, which is all the text that a reader is shown."""
    terms = [*_COMMON_TERMS, *analysis_terms]
    used = [term for term in terms if re.search(term.pattern, page)]
    section = Section("Terms", columns=True)
    section.blocks += [Note(term.meaning, term=term.name) for term in used]
    return section
