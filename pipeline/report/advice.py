"""Taking the advice out of a warning or a note, for a reader who has only the page.

A message states its facts in plain sentences. Advice that names a key of params.yaml follows in a
sentence of its own, with the key in backticks. The terminal and warnings.csv give the whole
message, since whoever reads those can change the params.
"""

import re

_QUOTED = r"""(?<!\w)'[^']*'(?!\w)|(?<!\w)"[^"]*"(?!\w)"""
_KEY = r"`[a-z][\w.<>]*(?:: [^`]+)?`"
# Quotations and code spans are matched whole, so that a full stop in them ends no sentence.
_SENTENCE = re.compile(rf"(?:{_QUOTED}|`[^`]+`|.)+?(?:(?<=[.?]) +|\Z)", re.DOTALL)
_KEY_IN_BRACKETS = re.compile(rf"(?P<quoted>{_QUOTED})| \({_KEY}\)")


def without_advice(message: str) -> str:
    """Drops each sentence that names a key, and each key that stands alone in brackets.

    The first sentence is the fact, and is always kept. What a message quotes is the user's text, in
    which backticks mark no key.
    """
    message = _KEY_IN_BRACKETS.sub(lambda match: match["quoted"] or "", message)
    sentences = _SENTENCE.findall(message)
    facts = [sentence for sentence in sentences[1:] if not _names_key(sentence)]
    return "".join(sentences[:1] + facts).rstrip()


def _names_key(sentence: str) -> bool:
    return bool(re.search(_KEY, re.sub(_QUOTED, "", sentence)))
