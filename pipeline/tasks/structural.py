"""The structural probes' tasks. Each word is an example, and its label is its head."""

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.task import Example, Task, pointing_at


def tree_distance(sentences: list[Sentence]) -> Task:
    return Task("tree_distance", _heads(sentences), "distance")


def word_depth(sentences: list[Sentence]) -> Task:
    return Task("word_depth", _heads(sentences), "depth")


def _heads(sentences: list[Sentence]) -> list[Example]:
    examples = [
        pointing_at(sentence, str(head), (at, at + 1))
        for sentence in sentences
        for at, head in enumerate(sentence.heads or ())
    ]
    if not examples:
        raise Unsupported("the corpus has no dependency trees")
    return examples
