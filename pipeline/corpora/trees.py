"""Constituency trees in Penn Treebank brackets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_TREE_DEPTH = 200
# A no-break space joins the parts of one word, as in the Stanford Sentiment Treebank's fractions.
BRACKET_TOKEN = re.compile(r"[()]|[^\s()]+(?:[\xa0\u2007\u202f]+[^\s()]+)*")
# A tag with its word, or the opening of a phrase, is one step rather than several.
_PIECE = re.compile(rf"\(([^\s()]+) ([^\s()]+)\)|\(([^\s()]+)(?= \()|({BRACKET_TOKEN.pattern})")


@dataclass(slots=True)
class Tree:
    """A phrase, or a tag over one word. Not nltk's, whose import costs each stage a second."""

    label: str = ""
    children: list["Tree"] = field(default_factory=list)
    word: str | None = None
    position: int = -1

    @property
    def category(self) -> str:
        """The label without function tags and indices: `NP-SBJ-1` gives `NP`."""
        return self.label if self.label.startswith("-") else re.split(r"[-=]", self.label)[0]

    def leaves(self) -> Iterator["Tree"]:
        if self.word is not None:
            yield self
        for child in self.children:
            yield from child.leaves()

    def nodes(self) -> Iterator["Tree"]:
        yield self
        for child in self.children:
            yield from child.nodes()

    def depth(self) -> int:
        """Nodes on the longest path down to a tag."""
        depth, level = 0, [self]
        while level:
            depth, level = depth + 1, [child for node in level for child in node.children]
        return depth

    def __str__(self) -> str:
        return f"({self.label} {self.word or ' '.join(map(str, self.children))})"


def parse_tree(text: str) -> Tree:
    """One balanced tree, without its traces, under a single ROOT. Raises ValueError."""
    stack = [Tree("ROOT")]
    previous, words = "", 0
    for tag, leaf, phrase, token in _PIECE.findall(text):
        node = stack[-1]
        if not token and node.word is not None:
            raise ValueError("'(' is out of place: each word needs a tag of its own.")
        if tag:
            token = ")"
            if tag != "-NONE-":
                node.children.append(Tree(tag, [], leaf, words))
                words += 1
        elif phrase:
            stack.append(Tree(token := phrase, []))
        elif token == "(" and node.word is None:
            stack.append(Tree())
        elif token == ")":
            stack.pop()
            if node.word is not None and node.label != "-NONE-":
                node.position, words = words, words + 1
            elif not node.children:
                if node.word is None and previous != ")":
                    raise ValueError(f"the node '{node.label}' has no word.")
                previous = token
                continue
            stack[-1].children.append(node)
        elif previous == "(":
            node.label, *word = token.split(maxsplit=1)
            node.word = "".join(word) or None
        elif node.word is None and not node.children:
            node.word = token
        else:
            raise ValueError(f"'{token}' is out of place: each word needs a tag of its own.")
        previous = token
    root = stack[0]
    if not words:
        raise ValueError("the tree has no words.")
    while len(root.children) == 1 and root.children[0].label in ("", "ROOT", "TOP"):
        if root.children[0].word is not None:
            break
        root.children = root.children[0].children
    return root
