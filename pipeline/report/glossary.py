"""The terms that a page uses, explained."""

import re

from pipeline.report.blocks import Note, Section

# Each term, with the pattern that shows it to be in use.
_TERMS = (
    (
        "Layer",
        "layer",
        "Layer 0 is the embeddings, and layer n the output of the model's nth block, or of its "
        "attention or MLP where that is named. Vectors computed elsewhere are numbered as given.",
    ),
    (
        "Linear probe",
        "probe",
        "A linear classifier or regression that is trained to read a label from one layer's "
        "vectors. The model itself is not changed.",
    ),
    (
        "MLP probe",
        "MLP",
        "The linear probe with a small neural network before it. What it gains over the exact "
        "linear probe is held by the layer, but not linearly.",
    ),
    (
        "Chosen layer",
        "chosen|chose",
        "The layer whose probe did best on rows that were held out from its training, and are not "
        "test rows. Every score is on test, so it need not be the top of its curve: taking the top "
        "would flatter the score.",
    ),
    (
        "Folds",
        r"\bfolds?\b",
        "The examples are divided into parts. Each part is tested in turn, by a probe that was "
        "fitted and chosen on the others, so that a small corpus gives many test rows.",
    ),
    (
        "Interval",
        "interval",
        "The range in brackets, as a band or as whiskers: where the score may lie on other test "
        "examples, with 95% confidence.",
    ),
    ("Points", r"\bpoints", "Percentage points: from 80% to 85% is 5 points."),
    (
        "Shown, significant",
        "shown|significant",
        "The difference passes a test at 5%. What is not shown may still be there, if the test "
        "examples are few.",
    ),
    ("cls", r"\bcls\b", "The vector of the special token that opens the input, [CLS] in BERT."),
    ("mean", r"\(mean\b", "The mean of the vectors of the text's or word's own tokens."),
    ("max", r"\(max\b", "Each neuron's largest value over the text's own tokens."),
    ("first", r"\(first\b", "The vector of a word's first token."),
    ("last", r"\(last\b", "The vector of the text's or word's own last token."),
    ("end", r"\(end\b", "The vector of the last token of the whole prompt."),
    (
        "Chance",
        "chance",
        "What can be had without looking at the example. As a baseline it always gives the "
        "commonest class or the mean, and the CSV files call it `majority` or `mean`.",
    ),
    (
        "Baseline",
        "baseline",
        "An answer that uses no trained model. A probe says something of the model only as far "
        "as it beats them all.",
    ),
    ("Length", r"\blength\b", "A baseline that knows only how long the text or word is."),
    ("Bag of words", "bag of words", "A baseline that knows the words, but not their order."),
    ("Word identity", "word identity", "A baseline that gives each word its commonest label."),
    (
        "Surface forms",
        "surface forms",
        "A baseline that knows words, their endings and their neighbours, and the text's case, "
        "spacing and punctuation.",
    ),
    (
        "Length and frequency",
        "length and frequency",
        "A baseline for numbers that knows how long and how common the words are.",
    ),
    ("Random weights", "random weights", "The same probe on the same model, untrained."),
    (
        "UUAS",
        "UUAS",
        "Undirected unlabelled attachment score: the share of a dependency tree's edges that the "
        "probe finds, whatever their direction and label.",
    ),
    ("Root accuracy", "root accuracy", "How often the probe finds the root of the tree."),
    (
        "Chain",
        "UUAS|root accuracy",
        "The baseline for trees: each word hangs from the one before, and the first is the root.",
    ),
    (
        "AUROC",
        "AUROC",
        "How often an example of a class is ranked above one that is not. Chance is 0.5.",
    ),
    (
        "Macro-F1",
        "macro-F1",
        "The mean of the classes' F1 scores, so that rare ones count in full.",
    ),
    ("R²", "R²", "The share of the variance that is explained. The mean alone has 0."),
    ("NMI", "NMI", "Normalised mutual information: how well clusters match classes, from 0 to 1."),
    ("RSA", r"\bRSA\b", "Compares the pattern of similarities among examples in two layers."),
    (
        "CKA",
        r"\bCKA\b",
        "Centred kernel alignment: how alike two layers are, up to a rotation and a scale.",
    ),
    (
        "SVCCA, PWCCA",
        "SVCCA|PWCCA",
        "Means of canonical correlations: how well each of two layers maps linearly to the other.",
    ),
    ("Surprisal", "urprisal", "Minus the base-2 logarithm of a word's probability, in bits."),
    ("BOS", r"\bBOS\b", "The token that marks the beginning of a text."),
)


def glossary_section(page: str) -> Section:
    """`page` is all that the reader is shown."""
    used = [(term, meaning) for term, sign, meaning in _TERMS if re.search(sign, page)]
    return Section(
        "Terms", blocks=[Note(meaning, term=term) for term, meaning in used], columns=True
    )
