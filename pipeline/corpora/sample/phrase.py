"""Phrases that carry a constituency tree and a dependency tree at once.

`word` makes a leaf, and `phrase` joins phrases under a label. Every phrase has a head word. Joining
attaches the head word of each `Dependent` to the head word of the new phrase, so the dependency
tree grows along with the constituency tree.
"""

from dataclasses import dataclass, field

from pipeline.corpora.sentence import Sentence

# From a Penn Treebank tag to a universal one. A tag that is not here is a verb's.
_UPOS_OF_XPOS = {
    "NN": "NOUN", "NNS": "NOUN", "NNP": "PROPN", "PRP": "PRON", "PRP$": "PRON", "WP": "PRON",
    "WDT": "PRON", "DT": "DET", "CD": "NUM", "JJ": "ADJ", "RB": "ADV", "WRB": "ADV", "IN": "ADP",
    "CC": "CCONJ", "TO": "PART", "MD": "AUX", ",": "PUNCT", ".": "PUNCT",
}  # fmt: skip
_FEATURES_OF_XPOS = {
    "NN": "Number=Sing",
    "NNP": "Number=Sing",
    "NNS": "Number=Plur",
    "VB": "VerbForm=Inf",
    "MD": "VerbForm=Fin",
    "VBD": "Mood=Ind|Tense=Past|VerbForm=Fin",
    "VBN": "Tense=Past|VerbForm=Part",
    "VBP": "Mood=Ind|Tense=Pres|VerbForm=Fin",
    "VBZ": "Mood=Ind|Number=Sing|Person=3|Tense=Pres|VerbForm=Fin",
}


@dataclass(eq=False, slots=True)
class Word:
    """A word is a node of the dependency tree. Two words are equal only if they are one object."""

    form: str
    xpos: str
    lemma: str
    upos: str
    governor: "Word | None" = None
    relation: str = "root"


@dataclass(slots=True)
class Phrase:
    """A phrase is a node of the constituency tree. One without children is a tag over its head."""

    label: str
    head: Word
    children: list["Phrase"] = field(default_factory=list)

    def words(self) -> list[Word]:
        """List the phrase's words from left to right."""
        if not self.children:
            return [self.head]
        words = []
        for child in self.children:
            words += child.words()
        return words

    def brackets(self) -> str:
        """Write the phrase in Penn Treebank brackets."""
        if not self.children:
            return f"({self.label} {self.head.form})"
        inside = " ".join(child.brackets() for child in self.children)
        return f"({self.label} {inside})"


@dataclass(slots=True)
class Dependent:
    """A dependent is any part of a phrase other than its head."""

    phrase: Phrase
    relation: str
    """Its relation to its governor in Universal Dependencies."""
    governor: Phrase | None = None
    """The sister that it depends on, if that is not the head."""


Part = Phrase | Dependent


def word(form: str, xpos: str, lemma: str = "", upos: str = "") -> Phrase:
    """Make a leaf. By default the lemma is the form, and the universal tag follows from `xpos`."""
    upos = upos or _UPOS_OF_XPOS.get(xpos, "VERB")
    return Phrase(xpos, Word(form, xpos, lemma or form, upos))


def phrase(label: str, *parts: Part) -> Phrase:
    """Join parts from left to right. Exactly one is a bare `Phrase`, and that one is the head."""
    (head,) = [part.head for part in parts if isinstance(part, Phrase)]
    children = []
    for part in parts:
        if isinstance(part, Phrase):
            children.append(part)
        else:
            part.phrase.head.governor = head if part.governor is None else part.governor.head
            part.phrase.head.relation = part.relation
            children.append(part.phrase)
    return Phrase(label, head, children)


def to_sentence(top: Phrase, document: str) -> Sentence:
    """Write a whole tree out as a sentence. This capitalises the tree's first word in place."""
    words = top.words()
    first = words[0]
    first.form = first.form[0].upper() + first.form[1:]

    text = ""
    spans = []
    for token in words:
        if text and token.upos != "PUNCT":
            text += " "
        spans.append((len(text), len(text) + len(token.form)))
        text += token.form

    numbers = {token: number for number, token in enumerate(words, start=1)}
    heads = [0 if token.governor is None else numbers[token.governor] for token in words]
    return Sentence(
        text,
        [token.form for token in words],
        spans,
        document=document,
        columns={
            "lemma": [token.lemma for token in words],
            "upos": [token.upos for token in words],
            "xpos": [token.xpos for token in words],
            "feats": [_FEATURES_OF_XPOS.get(token.xpos) for token in words],
            "deprel": [token.relation for token in words],
        },
        heads=heads,
        tree=f"(ROOT {top.brackets()})",
    )
