"""Bracketed trees, each on one line or on many.

The nodes hold constituents, as in the Penn Treebank, or numbers, as in the Stanford Sentiment
Treebank. This module counts brackets to find where each tree ends, and `parse_tree` parses it.
"""

import re
from collections.abc import Iterator

from pipeline.corpora import limits
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.trees import BRACKET_TOKEN, MAX_TREE_DEPTH, parse_tree

SUFFIXES = (".ptb", ".mrg", ".penn", ".tree", ".trees", ".txt")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPE = re.compile("|".join(_ESCAPES))
_SENTIMENT = re.compile(r"-?\d+")
_TREE_START = re.compile(r"\s*(\(\d [^\s()]+\) )*\(\s*[A-Z0-9-]*\s*\([^\s()]+\s")
_NEVER_CLOSED = "the tree that starts here is never closed."


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file that starts with nested, labelled brackets."""
    return _TREE_START.match(" ".join(head[:3])) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield a sentence for each tree, and skip the comment lines between trees."""
    tokens: list[str] = []
    depth = 0
    first_line = 0
    for number, line in source.lines():
        if depth == 0 and line.lstrip().startswith(("#", "*x*")):
            continue
        for token in BRACKET_TOKEN.findall(line):
            if depth == 0:
                if token != "(":
                    raise source.error(number, f"'{token[:40]}' lies outside any tree.")
                first_line = number
            elif token in ("ROOT", "TOP") and depth > 2 and tokens[-1] == "(":
                # A root this deep belongs to the next tree.
                raise source.error(first_line, _NEVER_CLOSED)
            tokens.append(token)
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
            if depth > MAX_TREE_DEPTH:
                raise source.error(first_line, f"the tree is over {MAX_TREE_DEPTH} levels deep.")
            if depth == 0:
                yield _build_sentence(source, first_line, " ".join(tokens))
                tokens = []
        if len(tokens) > limits.MAX_TREE_TOKENS:
            raise source.error(
                first_line,
                f"the tree that starts here has over {limits.MAX_TREE_TOKENS:,} brackets, labels "
                "and words, which is the limit. Is it never closed?",
            )
    if depth > 0:
        raise source.error(first_line, _NEVER_CLOSED)


def _build_sentence(source: SourceFile, first_line: int, brackets: str) -> Sentence:
    """Turn one tree into a sentence with its tags and tree, or with its sentiment as the label."""
    try:
        tree = parse_tree(brackets)
    except ValueError as error:
        raise source.error(first_line, f"in the tree that starts here, {error}") from None
    leaves = list(tree.leaves())
    words = [_ESCAPE.sub(_escaped_bracket, leaf.word or "") for leaf in leaves]

    top = tree.children[0]
    if len(tree.children) == 1 and all(_SENTIMENT.fullmatch(node.label) for node in top.nodes()):
        source.note("The trees hold numbers and no syntax. The number at the root is the label.")
        wants_labels = source.options.label_columns != ()
        return Sentence.from_words(words, labels={"label": top.label} if wants_labels else {})
    tags = [leaf.label for leaf in leaves]
    return Sentence.from_words(words, columns={"xpos": tags}, tree=str(tree))


def _escaped_bracket(escape: re.Match[str]) -> str:
    """Return the bracket that an escape such as `-LRB-` stands for."""
    return _ESCAPES[escape[0]]
