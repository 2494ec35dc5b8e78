"""A seeded grammar of English, with Penn-style trees and Universal Dependencies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from pipeline.corpora.sample import lexicon
from pipeline.corpora.sample.phrase import Part, Phrase, phrase, to_sentence, word
from pipeline.corpora.sentence import Sentence

SENTENCES_PER_DOCUMENT = 20
MAX_WORDS = 34
_PRONOUNS = (
    ("he", "him", False),
    ("she", "her", False),
    ("they", "them", True),
    ("we", "us", True),
)


def generate(count: int, seed: int) -> Iterator[Sentence]:
    """A longer corpus with the same seed begins with the shorter one."""
    grammar = _Grammar(Random(seed))
    for index in range(count):
        while len((top := grammar.sentence()).words()) > MAX_WORDS:
            pass
        yield to_sentence(top, f"sample-{index // SENTENCES_PER_DOCUMENT}")


@dataclass
class _Nominal:
    phrase: Phrase
    plural: bool


class _Grammar:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.past = False
        self.richness = 0.0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def elaborates(self, probability: float, depth: int) -> bool:
        return self.chance(probability * self.richness / (1 + depth))

    def one_of(self, forms: Sequence[str], xpos: str, upos: str = "") -> Phrase:
        return word(self.random.choice(forms), xpos, upos=upos)

    def sentence(self) -> Phrase:
        self.past = self.chance(0.5)
        self.richness = self.random.uniform(0.2, 2.2)
        roll = self.random.random()
        if roll < 0.1:
            return self.question()
        stop = (word(".", "."), "punct")
        if roll < 0.32:
            return phrase("S", *self.coordination(), stop)
        return phrase("S", *self.opening(), *self.clause(0), stop)

    def opening(self) -> list[Part]:
        roll = self.random.random()
        comma = (word(",", ","), "punct")
        if roll < 0.08:
            return [(phrase("ADVP", self.one_of(lexicon.OPENERS, "RB")), "advmod"), comma]
        if roll < 0.17:
            return [(self.setting(1), "obl"), comma]
        if roll < 0.27:
            return [(self.subordinate(1), "advcl"), comma]
        if roll < 0.33:
            return [(self.one_of(("but", "and", "yet"), "CC"), "cc")]
        return []

    def coordination(self) -> list[Part]:
        if self.chance(0.5):
            first, second = (phrase("S", *self.clause(1)) for _ in range(2))
        else:
            # A pronoun needs its noun first, which makes the order of the clauses matter.
            kind = self.random.choice(("person", "person", "animal"))
            subject = self.nominal([kind], 1, "common")
            first = phrase("S", (subject.phrase, "nsubj"), self.predicate(kind, subject.plural, 1))
            singular = "it" if kind == "animal" else self.pronoun_for(subject.phrase.head.lemma)
            pronoun = phrase("NP", word("they" if subject.plural else singular, "PRP"))
            second = phrase("S", (pronoun, "nsubj"), self.predicate(kind, subject.plural, 1))
        conjunction = self.one_of(("and", "but", "and", "but", "yet"), "CC")
        comma = word(",", ",")
        return [first, (comma, "punct", second), (conjunction, "cc", second), (second, "conj")]

    def pronoun_for(self, noun: str) -> str:
        fixed = {"man": "he", "uncle": "he", "woman": "she", "aunt": "she"}
        return fixed.get(noun) or self.random.choice(("he", "she"))

    def clause(self, depth: int) -> list[Part]:
        roll = self.random.random()
        if roll < 0.07:
            return self.passive(depth)
        if roll < 0.15:
            kind = self.random.choice(list(lexicon.NOUNS))
            subject = self.nominal([kind], depth, "subject")
            return [(subject.phrase, "nsubj"), self.copular(kind, subject.plural)]
        kind = self.random.choices(
            ("person", "animal", "writing", "event", "idea", "vehicle", "building", "plant"),
            (70, 12, 4, 4, 3, 3, 2, 2),
        )[0]
        subject = self.nominal([kind], depth, "subject")
        parts: list[Part] = [(subject.phrase, "nsubj")]
        if kind in ("person", "animal") and self.chance(0.12):
            adverb = self.one_of(
                ("also", "finally", "then") if self.past else lexicon.FREQUENCY, "RB"
            )
            parts.append((phrase("ADVP", adverb), "advmod"))
            return [*parts, self.verb_phrase(kind, self.finite_tag(subject.plural), depth)]
        return [*parts, self.predicate(kind, subject.plural, depth)]

    def finite_tag(self, plural: bool) -> str:
        return "VBD" if self.past else "VBP" if plural else "VBZ"

    def verb(self, lemma: str, tag: str) -> Phrase:
        past, participle = lexicon.past_forms(lemma)
        forms = {"VBD": past, "VBN": participle, "VBZ": lexicon.with_s(lemma)}
        return word(forms.get(tag, lemma), tag, lemma)

    def auxiliary(self, lemma: str, plural: bool) -> Phrase:
        forms = {"be": "is are was were", "have": "has have had had", "do": "does do did did"}
        form = forms[lemma].split()[2 * self.past + plural]
        return word(form, self.finite_tag(plural), lemma, "AUX")

    def predicate(self, kind: str, plural: bool, depth: int) -> Phrase:
        roll = self.random.random()
        if roll < 0.06 and not self.past:
            modal = self.one_of(lexicon.MODALS, "MD")
            return phrase("VP", (modal, "aux"), self.verb_phrase(kind, "VB", depth))
        if roll < 0.1:
            have = self.auxiliary("have", plural)
            return phrase("VP", (have, "aux"), self.verb_phrase(kind, "VBN", depth))
        if roll < 0.14:
            negation = [
                (self.auxiliary("do", plural), "aux"),
                (word("not", "RB", upos="PART"), "advmod"),
            ]
            return phrase("VP", *negation, self.verb_phrase(kind, "VB", depth))
        return self.verb_phrase(kind, self.finite_tag(plural), depth)

    def verb_phrase(self, kind: str, tag: str, depth: int) -> Phrase:
        if kind == "person" and self.elaborates(0.1, depth):
            that = (word("that", "IN", upos="SCONJ"), "mark")
            content = phrase("SBAR", that, phrase("S", *self.clause(depth + 1)))
            return phrase(
                "VP", self.verb(self.random.choice(lexicon.SAYING), tag), (content, "ccomp")
            )
        if kind == "person" and self.chance(0.09 / (1 + 3 * depth)):
            action = phrase(
                "VP", (word("to", "TO"), "mark"), self.verb_phrase(kind, "VB", depth + 1)
            )
            wish = self.verb(self.random.choice(lexicon.WANTING), tag)
            return phrase("VP", wish, (phrase("S", action), "xcomp"))
        verb = self.random.choice(_VERBS_OF_SUBJECT[kind])
        parts: list[Part] = [self.verb(verb.lemma, tag)]
        if verb.objects:
            parts.append((self.nominal(verb.objects, depth, "object").phrase, "obj"))
        elif kind in ("person", "animal") and self.chance(0.4):
            parts.append((phrase("ADVP", self.one_of(lexicon.MANNER, "RB")), "advmod"))
        if kind in ("person", "animal") and self.elaborates(0.22 if verb.objects else 0.6, depth):
            parts.append((self.setting(depth + 1), "obl"))
        if self.elaborates(0.1, 2 * depth):
            parts.append((self.subordinate(depth + 1), "advcl"))
        return phrase("VP", *parts)

    def copular(self, kind: str, plural: bool) -> Phrase:
        return phrase("VP", (self.auxiliary("be", plural), "cop"), self.quality(kind))

    def quality(self, kind: str) -> Phrase:
        adjective = self.one_of(lexicon.ADJECTIVES_OF_KIND[kind], "JJ")
        if self.chance(0.4) and adjective.head.form not in ("annual", "northern", "abandoned"):
            degree = self.one_of(("very", "rather", "quite", "surprisingly"), "RB")
            return phrase("ADJP", (degree, "advmod"), adjective)
        return phrase("ADJP", adjective)

    def passive(self, depth: int) -> list[Part]:
        verb = self.random.choice(lexicon.TRANSITIVE)
        patient = self.nominal(verb.objects, depth, "subject")
        agent = self.prepositional("by", self.nominal(verb.subjects, depth + 1, "object").phrase)
        action = phrase("VP", self.verb(verb.lemma, "VBN"), (agent, "obl:agent"))
        be = (self.auxiliary("be", patient.plural), "aux:pass")
        return [(patient.phrase, "nsubj:pass"), phrase("VP", be, action)]

    def subordinate(self, depth: int) -> Phrase:
        marker = self.one_of(lexicon.SUBORDINATORS, "IN", "SCONJ")
        return phrase("SBAR", (marker, "mark"), phrase("S", *self.clause(depth)))

    def question(self) -> Phrase:
        mark = (word("?", "."), "punct")
        roll = self.random.random()
        if roll < 0.2:
            who = (phrase("WHNP", word("who", "WP")), "nsubj")
            asked = phrase("SQ", self.verb_phrase("person", self.finite_tag(False), 0))
            return phrase("SBARQ", who, asked, mark)
        subject = self.nominal(["person"], 0, "subject")
        inverted = [(self.auxiliary("do", subject.plural), "aux"), (subject.phrase, "nsubj")]
        if roll < 0.4:
            verb = self.random.choice([v for v in lexicon.TRANSITIVE if v.subjects == ("person",)])
            gap = phrase("WHNP", word("who" if "person" in verb.objects else "what", "WP"))
            asked = phrase("SQ", *inverted, phrase("VP", self.verb(verb.lemma, "VB")))
            return phrase("SBARQ", (gap, "obj"), asked, mark)
        action = self.verb_phrase("person", "VB", 0)
        if roll < 0.7:
            adverb = phrase("WHADVP", self.one_of(("why", "when", "how"), "WRB"))
            return phrase("SBARQ", (adverb, "advmod"), phrase("SQ", *inverted, action), mark)
        return phrase("SQ", *inverted, action, mark)

    def prepositional(self, preposition: str, noun: Phrase) -> Phrase:
        return phrase("PP", (word(preposition, "IN"), "case"), noun)

    def setting(self, depth: int) -> Phrase:
        kind = self.random.choice(("building", "place", "event"))
        prepositions = lexicon.PLACE_PREPOSITIONS.get(kind, ("during", "after", "before"))
        place = self.nominal([kind], depth, "single").phrase
        return self.prepositional(self.random.choice(prepositions), place)

    def nominal(self, kinds: Sequence[str], depth: int, role: str) -> _Nominal:
        """`role` is subject or object, or for a common noun `common` or `single`."""
        kind = self.random.choice(kinds)
        if kind == "person" and role in ("subject", "object"):
            roll = self.random.random()
            if roll < 0.08:
                subject, other, plural = self.random.choice(_PRONOUNS)
                pronoun = word(subject if role == "subject" else other, "PRP", subject)
                return _Nominal(phrase("NP", pronoun), plural)
            if roll < 0.16:
                return _Nominal(phrase("NP", self.one_of(lexicon.NAMES, "NNP")), False)
        plural = role != "single" and self.chance(0.47)
        core = self.noun_group(kind, plural)
        if role in ("subject", "object") and self.elaborates(0.04, depth):
            other_noun = self.noun_group(kind, self.chance(0.5))
            both = phrase("NP", core, (word("and", "CC"), "cc", other_noun), (other_noun, "conj"))
            return _Nominal(both, True)
        if self.elaborates(0.16, depth):
            preposition, taken = self.random.choice(lexicon.NOUN_MODIFIERS[kind])
            inner = self.nominal(taken.split(), depth + 1, "single").phrase
            core = phrase("NP", core, (self.prepositional(preposition, inner), "nmod"))
        elif self.elaborates(0.15, depth):
            core = phrase("NP", core, (self.relative(kind, plural, depth + 1), "acl:relcl"))
        return _Nominal(core, plural)

    def noun_group(self, kind: str, plural: bool) -> Phrase:
        lemma = self.random.choice(lexicon.WORDS_OF_KIND[kind])
        noun = word(lexicon.plural_of(lemma), "NNS", lemma) if plural else word(lemma, "NN")
        adjectives = []
        if self.elaborates(0.3, 0):
            adjectives.append(self.one_of(lexicon.ADJECTIVES_OF_KIND[kind], "JJ"))
        roll = self.random.random()
        if roll < 0.6:
            opener = (word("the", "DT"), "det")
        elif roll < 0.72 and kind != "place":
            opener = (
                self.one_of(("my", "our", "her", "his", "their", "your"), "PRP$"),
                "nmod:poss",
            )
        elif roll < 0.8:
            opener = (self.one_of(("these", "those") if plural else ("this", "that"), "DT"), "det")
        elif not plural:
            opener = (word(lexicon.article_for([*adjectives, noun][0].head.form), "DT", "a"), "det")
        elif roll < 0.9:
            opener = (self.one_of(lexicon.NUMBERS, "CD"), "nummod")
        else:
            opener = (word("some", "DT"), "det")
        return phrase("NP", opener, *((adjective, "amod") for adjective in adjectives), noun)

    def relative(self, kind: str, plural: bool, depth: int) -> Phrase:
        pronoun = word("who", "WP") if kind == "person" else self.one_of(("that", "which"), "WDT")
        if kind in ("person", "animal") and self.chance(0.65):
            body = phrase("S", self.predicate(kind, plural, depth))
            return phrase("SBAR", (phrase("WHNP", pronoun), "nsubj"), body)
        verb = self.random.choice(_VERBS_OF_OBJECT[kind])
        subject = self.nominal(verb.subjects, depth + 1, "subject")
        action = phrase("VP", self.verb(verb.lemma, self.finite_tag(subject.plural)))
        body = phrase("S", (subject.phrase, "nsubj"), action)
        return phrase("SBAR", (phrase("WHNP", pronoun), "obj"), body)


_VERBS_OF_SUBJECT = {
    kind: [verb for verb in lexicon.TRANSITIVE + lexicon.INTRANSITIVE if kind in verb.subjects]
    for kind in lexicon.NOUNS
}
_VERBS_OF_OBJECT = {
    kind: [verb for verb in lexicon.TRANSITIVE if kind in verb.objects] for kind in lexicon.NOUNS
}
