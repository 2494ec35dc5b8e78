"""Finds the tokens with which an answer continues a prompt."""

import re
from collections.abc import Sequence

from tokenizers import Tokenizer

from pipeline.models.tokenizing import encode

# An answer is tokenized after this many of the prompt's tokens, since a tokenizer may treat the
# start of a text in a way of its own.
_CONTEXT_TOKENS = 8
# Signs that close something, and the scripts that put no space between words.
_JOINS_WITHOUT_SPACE = re.compile(r"[\s.,;:!?)\]}%'’\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef]")
_OPENS = re.compile(r"(?:[(\[{“‘$-]|\s[\"'])\Z")


def answer_ids(
    tokenizer: Tokenizer, prompt: Sequence[int], answer: str, add_space: bool = True
) -> list[int]:
    """Tokenize an answer as the model would write it after the prompt.

    Args:
        tokenizer: The model's.
        prompt: All the tokens that the model has read.
        answer: Its continuation.
        add_space: Whether to put one space between two words, whatever the answer begins with.
            Otherwise the answer is taken as it is written.
    """
    context = tokenizer.decode(list(prompt[-_CONTEXT_TOKENS:]), skip_special_tokens=False)
    if add_space:
        answer = answer.strip(" ")
        added_token = tokenizer.get_added_tokens_decoder().get(prompt[-1])
        ends_in_marker = added_token is not None and added_token.special
        is_open = ends_in_marker or context[-1:].isspace() or _OPENS.search(context)
        if not is_open and not _JOINS_WITHOUT_SPACE.match(answer):
            answer = f" {answer}"
    before, joined, alone = (
        ids for ids, _ in encode(tokenizer, [context, context + answer, answer])
    )
    # Where the answer would merge with the prompt's last token, the model must write it apart.
    return joined[len(before) :] if joined[: len(before)] == before else alone
