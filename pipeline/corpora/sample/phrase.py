"""Phrases that carry a constituency and a dependency analysis at once."""

from dataclasses import dataclass, field

from pipeline.corpora.sentence import Sentence

_UPOS = {
    "NN": "NOUN", "NNS": "NOUN", "NNP": "PROPN", "PRP": "PRON", "PRP$": "PRON", "WP": "PRON",
    "WDT": "PRON", "DT": "DET", "CD": "NUM", "JJ": "ADJ", "RB": "ADV", "WRB": "ADV", "IN": "ADP",
    "CC": "CCONJ", "TO": "PART", "MD": "AUX", ",": "PUNCT", ".": "PUNCT",
}  # fmt: skip
_FEATURES = {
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
    form: str
    xpos: str
    lemma: str
    upos: str
    governor: "Word | None" = None
    relation: str = "root"


@dataclass(slots=True)
class Phrase:
    label: str
    head: Word
    children: list["Phrase"] = field(default_factory=list)

    def words(self) -> list[Word]:
        return [word for child in self.children for word in child.words()] or [self.head]

    def brackets(self) -> str:
        inside = " ".join(child.brackets() for child in self.children) or self.head.form
        return f"({self.label} {inside})"


Part = Phrase | tuple[Phrase, str] | tuple[Phrase, str, Phrase]


def word(form: str, xpos: str, lemma: str = "", upos: str = "") -> Phrase:
    return Phrase(xpos, Word(form, xpos, lemma or form, upos or _UPOS.get(xpos, "VERB")))


def phrase(label: str, *parts: Part) -> Phrase:
    """The one bare part is the head; each other has a relation to it, or to a named sister."""
    (head,) = (part.head for part in parts if isinstance(part, Phrase))
    children = []
    for part in parts:
        if isinstance(part, tuple):
            part[0].head.governor = part[2].head if len(part) == 3 else head
            part[0].head.relation = part[1]
        children.append(part[0] if isinstance(part, tuple) else part)
    return Phrase(label, head, children)


def to_sentence(top: Phrase, document: str) -> Sentence:
    words = top.words()
    words[0].form = words[0].form[0].upper() + words[0].form[1:]
    number = {id(entry): position for position, entry in enumerate(words, start=1)}
    text, spans = "", []
    for entry in words:
        text += " " if text and entry.upos != "PUNCT" else ""
        spans.append((len(text), len(text) + len(entry.form)))
        text += entry.form
    return Sentence(
        text,
        [entry.form for entry in words],
        spans,
        document=document,
        columns={
            "lemma": [entry.lemma for entry in words],
            "upos": [entry.upos for entry in words],
            "xpos": [entry.xpos for entry in words],
            "feats": [_FEATURES.get(entry.xpos) for entry in words],
            "deprel": [entry.relation for entry in words],
        },
        heads=[number.get(id(entry.governor), 0) for entry in words],
        tree=f"(ROOT {top.brackets()})",
    )
