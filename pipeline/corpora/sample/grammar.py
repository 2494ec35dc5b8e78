"""A seeded grammar of English, with Penn-style trees and Universal Dependencies.

Each method of `_Grammar` draws one kind of phrase, and calls the others for its parts. Three
arguments recur:

- `kind` is a kind of noun from the lexicon. For a verb phrase, it is the subject's kind.
- `depth` says how deeply a phrase is embedded. Deeper phrases get fewer optional parts.
- `tag` is the Penn Treebank tag of the verb.

All choices come from one stream of random numbers, so adding or reordering a draw changes every
later sentence.
"""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Literal, NamedTuple

from pipeline.corpora.sample import lexicon
from pipeline.corpora.sample.inflection import article_for, plural_of, verb_form
from pipeline.corpora.sample.phrase import Dependent, Part, Phrase, phrase, to_sentence, word
from pipeline.corpora.sentence import Sentence

SENTENCES_PER_DOCUMENT = 20
MAX_WORDS = 34


class _Pronoun(NamedTuple):
    """A personal pronoun has one form as a subject and another as an object."""

    subject_form: str
    object_form: str
    is_plural: bool


class _NounPhrase(NamedTuple):
    """A noun phrase carries its number, which its verb has to agree with."""

    phrase: Phrase
    is_plural: bool


# A subject or an object may be a pronoun, a name or two joined nouns. `common` asks for a common
# noun, and `singular` for a common noun in the singular.
_Role = Literal["subject", "object", "common", "singular"]

_PRONOUNS = (
    _Pronoun("he", "him", is_plural=False),
    _Pronoun("she", "her", is_plural=False),
    _Pronoun("they", "them", is_plural=True),
    _Pronoun("we", "us", is_plural=True),
)
_PRONOUN_OF_NOUN = {"man": "he", "uncle": "he", "woman": "she", "aunt": "she"}
_ANIMATE_KINDS = ("person", "animal")
_SUBJECT_KINDS = ("person", "animal", "writing", "event", "idea", "vehicle", "building", "plant")
_SUBJECT_PERCENTAGES = (70, 12, 4, 4, 3, 3, 2, 2)
_UNGRADABLE_ADJECTIVES = ("annual", "northern", "abandoned")
# Each auxiliary's forms in the singular and in the plural.
_PRESENT_AUXILIARIES = {"be": ("is", "are"), "have": ("has", "have"), "do": ("does", "do")}
_PAST_AUXILIARIES = {"be": ("was", "were"), "have": ("had", "had"), "do": ("did", "did")}


def generate(count: int, seed: int) -> Iterator[Sentence]:
    """Generate the sample. A longer sample with the same seed begins with the shorter one."""
    grammar = _Grammar(Random(seed))
    for index in range(count):
        tree = grammar.sentence()
        while len(tree.words()) > MAX_WORDS:
            tree = grammar.sentence()
        yield to_sentence(tree, document=f"sample-{index // SENTENCES_PER_DOCUMENT}")


def _prepositional_phrase(preposition: str, noun: Phrase) -> Phrase:
    return phrase("PP", Dependent(word(preposition, "IN"), "case"), noun)


def _verb(lemma: str, tag: str) -> Phrase:
    return word(verb_form(lemma, tag), tag, lemma)


class _Grammar:
    """The grammar draws random sentences.

    Attributes:
        is_past: Whether the current sentence is in the past tense.
        richness: A factor on the chance of each optional part of the current sentence. It makes
            sentences vary widely in length.
    """

    def __init__(self, random: Random) -> None:
        self.random = random
        self.is_past = False
        self.richness = 0.0

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.random.random() < probability

    def elaborates(self, probability: float, depth: int) -> bool:
        """Decide whether to add an optional part, which is rarer in a deeper phrase."""
        return self.chance(probability * self.richness / (1 + depth))

    def one_of(self, forms: Sequence[str], xpos: str, upos: str = "") -> Phrase:
        """Draw one of these words."""
        return word(self.random.choice(forms), xpos, upos=upos)

    def sentence(self) -> Phrase:
        """Draw a question, two joined clauses, or one clause."""
        self.is_past = self.chance(0.5)
        self.richness = self.random.uniform(0.2, 2.2)
        roll = self.random.random()
        if roll < 0.1:
            return self.question()
        stop = Dependent(word(".", "."), "punct")
        if roll < 0.32:
            return phrase("S", *self.coordination(), stop)
        return phrase("S", *self.opening(), *self.clause(depth=0), stop)

    def opening(self) -> list[Part]:
        """Draw what comes before the main clause, which is usually nothing."""
        roll = self.random.random()
        comma = Dependent(word(",", ","), "punct")
        if roll < 0.08:
            adverb = phrase("ADVP", self.one_of(lexicon.OPENING_ADVERBS, "RB"))
            return [Dependent(adverb, "advmod"), comma]
        if roll < 0.17:
            return [Dependent(self.setting(depth=1), "obl"), comma]
        if roll < 0.27:
            return [Dependent(self.subordinate_clause(depth=1), "advcl"), comma]
        if roll < 0.33:
            return [Dependent(self.one_of(("but", "and", "yet"), "CC"), "cc")]
        return []

    def coordination(self) -> list[Part]:
        """Draw two clauses with a conjunction between them."""
        if self.chance(0.5):
            first = phrase("S", *self.clause(depth=1))
            second = phrase("S", *self.clause(depth=1))
        else:
            first, second = self.clauses_with_pronoun()
        conjunction = self.one_of(("and", "but", "and", "but", "yet"), "CC")
        return [
            first,
            Dependent(word(",", ","), "punct", governor=second),
            Dependent(conjunction, "cc", governor=second),
            Dependent(second, "conj"),
        ]

    def clauses_with_pronoun(self) -> tuple[Phrase, Phrase]:
        """Draw two clauses whose order matters, since the second refers back to the first."""
        kind = self.random.choice(("person", "person", "animal"))
        subject, is_plural = self.noun_phrase([kind], depth=1, role="common")
        first = phrase("S", Dependent(subject, "nsubj"), self.predicate(kind, is_plural, depth=1))
        singular = "it" if kind == "animal" else self.he_or_she(subject.head.lemma)
        pronoun = phrase("NP", word("they" if is_plural else singular, "PRP"))
        second = phrase("S", Dependent(pronoun, "nsubj"), self.predicate(kind, is_plural, depth=1))
        return first, second

    def he_or_she(self, noun: str) -> str:
        """Draw a pronoun for a person, unless the noun settles it."""
        return _PRONOUN_OF_NOUN.get(noun) or self.random.choice(("he", "she"))

    def clause(self, depth: int) -> list[Part]:
        """Draw a subject and what is said of it."""
        roll = self.random.random()
        if roll < 0.07:
            return self.passive_clause(depth)
        if roll < 0.15:
            return self.copular_clause(depth)
        (kind,) = self.random.choices(_SUBJECT_KINDS, _SUBJECT_PERCENTAGES)
        subject, is_plural = self.noun_phrase([kind], depth, "subject")
        if kind in _ANIMATE_KINDS and self.chance(0.12):
            adverbs = ("also", "finally", "then") if self.is_past else lexicon.FREQUENCY_ADVERBS
            adverb = phrase("ADVP", self.one_of(adverbs, "RB"))
            action = self.verb_phrase(kind, self.finite_tag(is_plural), depth)
            return [Dependent(subject, "nsubj"), Dependent(adverb, "advmod"), action]
        return [Dependent(subject, "nsubj"), self.predicate(kind, is_plural, depth)]

    def passive_clause(self, depth: int) -> list[Part]:
        """Draw a clause such as `the cake was eaten by a dog`."""
        verb = self.random.choice(lexicon.TRANSITIVE_VERBS)
        patient = self.noun_phrase(verb.object_kinds, depth, "subject")
        agent = self.noun_phrase(verb.subject_kinds, depth + 1, "object")
        by_agent = Dependent(_prepositional_phrase("by", agent.phrase), "obl:agent")
        action = phrase("VP", _verb(verb.lemma, "VBN"), by_agent)
        be = Dependent(self.auxiliary("be", patient.is_plural), "aux:pass")
        return [Dependent(patient.phrase, "nsubj:pass"), phrase("VP", be, action)]

    def copular_clause(self, depth: int) -> list[Part]:
        """Draw a clause such as `the pie is very cold`."""
        kind = self.random.choice(lexicon.KINDS)
        subject, is_plural = self.noun_phrase([kind], depth, "subject")
        be = Dependent(self.auxiliary("be", is_plural), "cop")
        return [Dependent(subject, "nsubj"), phrase("VP", be, self.adjective_phrase(kind))]

    def subordinate_clause(self, depth: int) -> Phrase:
        """Draw a clause such as `because the dog slept`."""
        marker = self.one_of(lexicon.SUBORDINATORS, "IN", "SCONJ")
        return phrase("SBAR", Dependent(marker, "mark"), phrase("S", *self.clause(depth)))

    def relative_clause(self, kind: str, is_plural: bool, depth: int) -> Phrase:
        """Draw a clause about a noun, which is the clause's subject or its object."""
        pronoun = word("who", "WP") if kind == "person" else self.one_of(("that", "which"), "WDT")
        wh_phrase = phrase("WHNP", pronoun)
        if kind in _ANIMATE_KINDS and self.chance(0.65):
            body = phrase("S", self.predicate(kind, is_plural, depth))
            return phrase("SBAR", Dependent(wh_phrase, "nsubj"), body)
        verb = self.random.choice(lexicon.VERBS_OF_OBJECT[kind])
        subject = self.noun_phrase(verb.subject_kinds, depth + 1, "subject")
        action = phrase("VP", _verb(verb.lemma, self.finite_tag(subject.is_plural)))
        body = phrase("S", Dependent(subject.phrase, "nsubj"), action)
        return phrase("SBAR", Dependent(wh_phrase, "obj"), body)

    def question(self) -> Phrase:
        """Draw a question that asks for a subject, an object, a circumstance, or yes or no."""
        mark = Dependent(word("?", "."), "punct")
        roll = self.random.random()
        if roll < 0.2:
            who = phrase("WHNP", word("who", "WP"))
            action = self.verb_phrase("person", self.finite_tag(is_plural=False), depth=0)
            return phrase("SBARQ", Dependent(who, "nsubj"), phrase("SQ", action), mark)

        subject, is_plural = self.noun_phrase(["person"], depth=0, role="subject")
        inversion = [Dependent(self.auxiliary("do", is_plural), "aux"), Dependent(subject, "nsubj")]
        if roll < 0.4:
            verbs = [verb for verb in lexicon.TRANSITIVE_VERBS if verb.subject_kinds == ("person",)]
            verb = self.random.choice(verbs)
            pronoun = word("who" if "person" in verb.object_kinds else "what", "WP")
            body = phrase("SQ", *inversion, phrase("VP", _verb(verb.lemma, "VB")))
            return phrase("SBARQ", Dependent(phrase("WHNP", pronoun), "obj"), body, mark)
        action = self.verb_phrase("person", "VB", depth=0)
        if roll < 0.7:
            adverb = phrase("WHADVP", self.one_of(("why", "when", "how"), "WRB"))
            body = phrase("SQ", *inversion, action)
            return phrase("SBARQ", Dependent(adverb, "advmod"), body, mark)
        return phrase("SQ", *inversion, action, mark)

    def finite_tag(self, is_plural: bool) -> str:
        """Return the tag of a verb in the sentence's tense that agrees with its subject."""
        if self.is_past:
            return "VBD"
        return "VBP" if is_plural else "VBZ"

    def auxiliary(self, lemma: str, is_plural: bool) -> Phrase:
        """Inflect `be`, `have` or `do` for the sentence's tense and the subject's number."""
        forms = _PAST_AUXILIARIES if self.is_past else _PRESENT_AUXILIARIES
        singular, plural = forms[lemma]
        return word(plural if is_plural else singular, self.finite_tag(is_plural), lemma, "AUX")

    def predicate(self, kind: str, is_plural: bool, depth: int) -> Phrase:
        """Draw a finite verb phrase, which may have a modal, the perfect or a negation."""
        roll = self.random.random()
        if roll < 0.06 and not self.is_past:
            modal = Dependent(self.one_of(lexicon.MODALS, "MD"), "aux")
            return phrase("VP", modal, self.verb_phrase(kind, "VB", depth))
        if roll < 0.1:
            have = Dependent(self.auxiliary("have", is_plural), "aux")
            return phrase("VP", have, self.verb_phrase(kind, "VBN", depth))
        if roll < 0.14:
            do = Dependent(self.auxiliary("do", is_plural), "aux")
            negation = Dependent(word("not", "RB", upos="PART"), "advmod")
            return phrase("VP", do, negation, self.verb_phrase(kind, "VB", depth))
        return self.verb_phrase(kind, self.finite_tag(is_plural), depth)

    def verb_phrase(self, kind: str, tag: str, depth: int) -> Phrase:
        """Draw a verb that suits its subject, with its object and its modifiers."""
        if kind == "person" and self.elaborates(0.1, depth):
            return self.saying_phrase(tag, depth)
        if kind == "person" and self.chance(0.09 / (1 + 3 * depth)):
            return self.wanting_phrase(tag, depth)

        is_animate = kind in _ANIMATE_KINDS
        verb = self.random.choice(lexicon.VERBS_OF_SUBJECT[kind])
        parts: list[Part] = [_verb(verb.lemma, tag)]
        if verb.object_kinds:
            direct_object = self.noun_phrase(verb.object_kinds, depth, "object")
            parts.append(Dependent(direct_object.phrase, "obj"))
        elif is_animate and self.chance(0.4):
            adverb = phrase("ADVP", self.one_of(lexicon.MANNER_ADVERBS, "RB"))
            parts.append(Dependent(adverb, "advmod"))
        if is_animate and self.elaborates(0.22 if verb.object_kinds else 0.6, depth):
            parts.append(Dependent(self.setting(depth + 1), "obl"))
        if self.elaborates(0.1, 2 * depth):
            parts.append(Dependent(self.subordinate_clause(depth + 1), "advcl"))
        return phrase("VP", *parts)

    def saying_phrase(self, tag: str, depth: int) -> Phrase:
        """Draw a verb phrase such as `thinks that the dog slept`."""
        that = Dependent(word("that", "IN", upos="SCONJ"), "mark")
        content = phrase("SBAR", that, phrase("S", *self.clause(depth + 1)))
        verb = _verb(self.random.choice(lexicon.SAYING_VERBS), tag)
        return phrase("VP", verb, Dependent(content, "ccomp"))

    def wanting_phrase(self, tag: str, depth: int) -> Phrase:
        """Draw a verb phrase such as `tries to sleep`."""
        to = Dependent(word("to", "TO"), "mark")
        action = phrase("VP", to, self.verb_phrase("person", "VB", depth + 1))
        verb = _verb(self.random.choice(lexicon.WANTING_VERBS), tag)
        return phrase("VP", verb, Dependent(phrase("S", action), "xcomp"))

    def adjective_phrase(self, kind: str) -> Phrase:
        """Draw an adjective that suits the kind, perhaps with an adverb of degree."""
        adjective = self.one_of(lexicon.ADJECTIVES_OF_KIND[kind], "JJ")
        if self.chance(0.4) and adjective.head.form not in _UNGRADABLE_ADJECTIVES:
            degree = self.one_of(("very", "rather", "quite", "surprisingly"), "RB")
            return phrase("ADJP", Dependent(degree, "advmod"), adjective)
        return phrase("ADJP", adjective)

    def setting(self, depth: int) -> Phrase:
        """Draw a prepositional phrase that says where or when."""
        kind = self.random.choice(("building", "place", "event"))
        noun = self.noun_phrase([kind], depth, "singular")
        preposition = self.random.choice(lexicon.SETTING_PREPOSITIONS[kind])
        return _prepositional_phrase(preposition, noun.phrase)

    def noun_phrase(self, kinds: Sequence[str], depth: int, role: _Role) -> _NounPhrase:
        """Draw a noun phrase of one of these kinds, perhaps with a modifier after its noun."""
        kind = self.random.choice(kinds)
        is_argument = role in ("subject", "object")
        if kind == "person" and is_argument:
            roll = self.random.random()
            if roll < 0.08:
                pronoun = self.random.choice(_PRONOUNS)
                form = pronoun.subject_form if role == "subject" else pronoun.object_form
                leaf = word(form, "PRP", lemma=pronoun.subject_form)
                return _NounPhrase(phrase("NP", leaf), pronoun.is_plural)
            if roll < 0.16:
                name = self.one_of(lexicon.NAMES, "NNP")
                return _NounPhrase(phrase("NP", name), is_plural=False)

        is_plural = role != "singular" and self.chance(0.47)
        noun = self.base_noun_phrase(kind, is_plural)
        if is_argument and self.elaborates(0.04, depth):
            second = self.base_noun_phrase(kind, is_plural=self.chance(0.5))
            conjunction = Dependent(word("and", "CC"), "cc", governor=second)
            both = phrase("NP", noun, conjunction, Dependent(second, "conj"))
            return _NounPhrase(both, is_plural=True)
        if self.elaborates(0.16, depth):
            preposition, inner_kinds = self.random.choice(lexicon.NOUN_MODIFIERS[kind])
            inner = self.noun_phrase(inner_kinds.split(), depth + 1, "singular")
            modifier = _prepositional_phrase(preposition, inner.phrase)
            noun = phrase("NP", noun, Dependent(modifier, "nmod"))
        elif self.elaborates(0.15, depth):
            modifier = self.relative_clause(kind, is_plural, depth + 1)
            noun = phrase("NP", noun, Dependent(modifier, "acl:relcl"))
        return _NounPhrase(noun, is_plural)

    def base_noun_phrase(self, kind: str, is_plural: bool) -> Phrase:
        """Draw a determiner, perhaps an adjective, and a common noun."""
        lemma = self.random.choice(lexicon.NOUNS_OF_KIND[kind])
        noun = word(plural_of(lemma), "NNS", lemma) if is_plural else word(lemma, "NN")
        if not self.elaborates(0.3, depth=0):
            return phrase("NP", self.determiner(kind, is_plural, noun.head.form), noun)
        adjective = self.one_of(lexicon.ADJECTIVES_OF_KIND[kind], "JJ")
        determiner = self.determiner(kind, is_plural, adjective.head.form)
        return phrase("NP", determiner, Dependent(adjective, "amod"), noun)

    def determiner(self, kind: str, is_plural: bool, next_word: str) -> Dependent:
        """Draw the word that opens a noun phrase. `next_word` decides between `a` and `an`."""
        roll = self.random.random()
        if roll < 0.6:
            return Dependent(word("the", "DT"), "det")
        if roll < 0.72 and kind != "place":
            possessive = self.one_of(("my", "our", "her", "his", "their", "your"), "PRP$")
            return Dependent(possessive, "nmod:poss")
        if roll < 0.8:
            demonstratives = ("these", "those") if is_plural else ("this", "that")
            return Dependent(self.one_of(demonstratives, "DT"), "det")
        if not is_plural:
            return Dependent(word(article_for(next_word), "DT", lemma="a"), "det")
        if roll < 0.9:
            return Dependent(self.one_of(lexicon.NUMBERS, "CD"), "nummod")
        return Dependent(word("some", "DT"), "det")
