"""Parses constituency trees in Penn Treebank brackets, such as `(S (NP (PRP It)) (VP (VBZ is)))`.

nltk has such trees too, but importing it would cost each stage a second.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_TREE_DEPTH = 200
# A no-break space joins the parts of one word, as in the Stanford Sentiment Treebank's fractions.
BRACKET_TOKEN = re.compile(r"[()]|[^\s()]+(?:[\xa0\u2007\u202f]+[^\s()]+)*")
# For speed, the two commonest runs of tokens are matched in one step each.
_PIECE = re.compile(
    r"\(([^\s()]+) ([^\s()]+)\)"  # A tag with its word.
    r"|\(([^\s()]+)(?= \()"  # The opening of a phrase, with its label.
    rf"|({BRACKET_TOKEN.pattern})"  # Any other single token.
)
# The tag of a trace, which stands for a word that is not spoken.
_TRACE = "-NONE-"
_ROOT_LABELS = ("", "ROOT", "TOP")


@dataclass(slots=True)
class Tree:
    """A phrase, or a tag over one word.

    Attributes:
        label: The phrase's label or the word's tag.
        children: A phrase's parts.
        word: A tag's word, or None for a phrase.
        position: That word's index in the sentence, or -1 for a phrase.
    """

    label: str = ""
    children: list["Tree"] = field(default_factory=list)
    word: str | None = None
    position: int = -1

    @property
    def category(self) -> str:
        """The label without function tags and indices: `NP-SBJ-1` gives `NP`, and `-LRB-` stays."""
        if self.label.startswith("-"):
            return self.label
        return re.split(r"[-=]", self.label)[0]

    def leaves(self) -> Iterator["Tree"]:
        """Yields the tags with their words, from left to right."""
        if self.word is not None:
            yield self
        for child in self.children:
            yield from child.leaves()

    def nodes(self) -> Iterator["Tree"]:
        """Yields this node and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.nodes()

    def depth(self) -> int:
        """Counts the nodes on the longest path down to a tag."""
        depth = 0
        level = [self]
        while level:
            depth += 1
            next_level = []
            for node in level:
                next_level += node.children
            level = next_level
        return depth

    def __str__(self) -> str:
        content = self.word or " ".join(map(str, self.children))
        return f"({self.label} {content})"


def parse_tree(text: str) -> Tree:
    """Parses one tree whose brackets are balanced.

    Returns:
        The tree under a single ROOT, without its traces and the phrases that held only traces.

    Raises:
        ValueError: If a word has no tag of its own, a node has no word, or there are no words.
    """
    root = Tree("ROOT")
    open_nodes = [root]
    previous_token = ""
    word_count = 0
    for tag, word, phrase_label, token in _PIECE.findall(text):
        node = open_nodes[-1]
        if not token and node.word is not None:
            raise ValueError("'(' is out of place: each word needs a tag of its own.")

        # The first two branches take several tokens at once, and set `token` to the last of them.
        if tag:
            token = ")"
            if tag != _TRACE:
                node.children.append(Tree(tag, [], word, word_count))
                word_count += 1
        elif phrase_label:
            token = phrase_label
            open_nodes.append(Tree(phrase_label, []))
        elif token == "(" and node.word is None:
            open_nodes.append(Tree())
        elif token == ")":
            open_nodes.pop()
            if node.word is not None and node.label != _TRACE:
                node.position = word_count
                word_count += 1
                open_nodes[-1].children.append(node)
            elif node.children:
                open_nodes[-1].children.append(node)
            elif node.word is None and previous_token != ")":
                raise ValueError(f"the node '{node.label}' has no word.")
        elif previous_token == "(":
            # One token holds both the tag and its word where a no-break space parts them.
            node.label, *rest = token.split(maxsplit=1)
            node.word = rest[0] if rest else None
        elif node.word is None and not node.children:
            node.word = token
        else:
            raise ValueError(f"'{token}' is out of place: each word needs a tag of its own.")
        previous_token = token

    if not word_count:
        raise ValueError("the tree has no words.")
    _merge_roots(root)
    return root


def _merge_roots(root: Tree) -> None:
    """Removes the file's own root nodes from under `root`, which takes their place."""
    while len(root.children) == 1:
        child = root.children[0]
        if child.label not in _ROOT_LABELS or child.word is not None:
            break
        root.children = child.children
