"""Bracketed trees, on one line or many: of constituents, or with a sentiment at each node."""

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


def recognises(name: str, head: list[str]) -> bool:
    start = " ".join(head[:3])
    return bool(re.match(r"\s*(\(\d [^\s()]+\) )*\(\s*[A-Z0-9-]*\s*\([^\s()]+\s", start))


def read(source: SourceFile) -> Iterator[Sentence]:
    tokens: list[str] = []
    depth = first_line = 0
    for number, line in source.lines():
        if not depth and line.lstrip().startswith(("#", "*x*")):
            continue
        for token in BRACKET_TOKEN.findall(line):
            if not depth:
                if token != "(":
                    raise source.error(number, f"'{token[:40]}' lies outside any tree.")
                first_line = number
            elif token in ("ROOT", "TOP") and depth > 2 and tokens[-1] == "(":
                raise source.error(first_line, "the tree that starts here is never closed.")
            tokens.append(token)
            depth += (token == "(") - (token == ")")
            if depth > MAX_TREE_DEPTH:
                raise source.error(first_line, f"the tree is over {MAX_TREE_DEPTH} levels deep.")
            if not depth:
                yield _sentence(source, first_line, " ".join(tokens))
                tokens = []
        if len(tokens) > limits.MAX_TREE_TOKENS:
            raise source.error(
                first_line,
                f"the tree that starts here has over {limits.MAX_TREE_TOKENS:,} brackets, labels "
                "and words, which is the limit. Is it never closed?",
            )
    if depth:
        raise source.error(first_line, "the tree that starts here is never closed.")


def _sentence(source: SourceFile, line: int, text: str) -> Sentence:
    try:
        tree = parse_tree(text)
    except ValueError as error:
        raise source.error(line, f"in the tree that starts here, {error}") from None
    leaves = list(tree.leaves())
    words = [_ESCAPE.sub(lambda match: _ESCAPES[match[0]], leaf.word or "") for leaf in leaves]
    top, *others = tree.children
    if not others and all(_SENTIMENT.fullmatch(node.label) for node in top.nodes()):
        source.note("The trees hold numbers and no syntax. The number at the root is the label.")
        wanted = source.options.label_columns != ()
        return Sentence.from_words(words, labels={"label": top.label} if wanted else {})
    return Sentence.from_words(
        words, columns={"xpos": [leaf.label for leaf in leaves]}, tree=str(tree)
    )
