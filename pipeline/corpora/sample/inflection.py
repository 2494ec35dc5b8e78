"""English inflection, as far as the words of the sample corpus need it."""

_IRREGULAR_PLURALS = {
    "child": "children", "woman": "women", "man": "men", "wolf": "wolves", "goose": "geese",
    "mouse": "mice", "potato": "potatoes", "tomato": "tomatoes", "knife": "knives",
    "shelf": "shelves", "scarf": "scarves", "cactus": "cacti",
}  # fmt: skip
_IRREGULAR_PASTS = {
    "meet": "met", "teach": "taught", "forgive": "forgave", "feed": "fed", "catch": "caught",
    "eat": "ate", "steal": "stole", "read": "read", "write": "wrote", "send": "sent",
    "drive": "drove", "build": "built", "leave": "left", "buy": "bought", "sell": "sold",
    "break": "broke", "find": "found", "lose": "lost", "hide": "hid", "bring": "brought",
    "wear": "wore", "choose": "chose", "sew": "sewed", "understand": "understood", "grow": "grew",
    "bite": "bit", "sing": "sang", "sleep": "slept", "run": "ran", "begin": "began", "fall": "fell",
    "say": "said", "think": "thought", "know": "knew", "forget": "forgot", "drop": "dropped",
    "stop": "stopped", "trim": "trimmed", "skid": "skidded", "plan": "planned", "admit": "admitted",
    "cancel": "cancelled", "travel": "travelled",
}  # fmt: skip
# The participles that differ from the simple past.
_IRREGULAR_PARTICIPLES = {
    "forgive": "forgiven", "eat": "eaten", "steal": "stolen", "write": "written", "drive": "driven",
    "break": "broken", "hide": "hidden", "wear": "worn", "choose": "chosen", "sew": "sewn",
    "grow": "grown", "bite": "bitten", "sing": "sung", "run": "run", "begin": "begun",
    "fall": "fallen", "know": "known", "forget": "forgotten",
}  # fmt: skip


def with_s(word: str) -> str:
    """Add the ending of a regular plural, or of a verb in the third person singular."""
    if _ends_in_consonant_and_y(word):
        return word[:-1] + "ies"
    if word.endswith(("s", "x", "ch", "sh")):
        return word + "es"
    return word + "s"


def plural_of(noun: str) -> str:
    return _IRREGULAR_PLURALS.get(noun) or with_s(noun)


def verb_form(lemma: str, tag: str) -> str:
    """Inflect a verb for a Penn Treebank tag. `VB` and `VBP` leave it as it is."""
    if tag == "VBZ":
        return with_s(lemma)
    if tag == "VBD":
        return _simple_past(lemma)
    if tag == "VBN":
        return _IRREGULAR_PARTICIPLES.get(lemma) or _simple_past(lemma)
    return lemma


def article_for(word: str) -> str:
    """Choose `a` or `an` by the sound that the word starts with."""
    starts_with_vowel = word[0] in "aeiou" and not word.startswith("uni")
    return "an" if starts_with_vowel or word == "honest" else "a"


def _simple_past(verb: str) -> str:
    """Return the form that the tag `VBD` stands for."""
    if verb in _IRREGULAR_PASTS:
        return _IRREGULAR_PASTS[verb]
    if _ends_in_consonant_and_y(verb):
        return verb[:-1] + "ied"
    return verb.removesuffix("e") + "ed"


def _ends_in_consonant_and_y(word: str) -> bool:
    return word.endswith("y") and word[-2] not in "aeiou"
