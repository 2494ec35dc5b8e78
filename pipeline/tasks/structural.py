"""The tasks of the structural probes (Hewitt and Manning 2019).

Both have the same examples: each word is one, and its label is the number of its head. The probes
rebuild the trees from these labels.
"""

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.task import Example, Task, pointing_at


def tree_distance(sentences: list[Sentence]) -> Task:
    """Build the task of predicting how many links lie between each two words of a sentence."""
    return Task("tree_distance", _head_examples(sentences), "distance")


def word_depth(sentences: list[Sentence]) -> Task:
    """Build the task of predicting how many links lie between each word and the root."""
    return Task("word_depth", _head_examples(sentences), "depth")


def _head_examples(sentences: list[Sentence]) -> list[Example]:
    """Label each word with its head, counted from 1, or with 0 if it is the root."""
    examples = []
    for sentence in sentences:
        for position, head in enumerate(sentence.heads or ()):
            examples.append(pointing_at(sentence, str(head), (position, position + 1)))
    if not examples:
        raise Unsupported("the corpus has no dependency trees")
    return examples
