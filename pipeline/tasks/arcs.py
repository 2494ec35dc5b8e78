"""The relation between a head and its dependent, from both their vectors (Tenney et al. 2019)."""

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.dependencies import base_relations
from pipeline.tasks.task import Task, pointing_at


def arc_label(sentences: list[Sentence]) -> Task:
    examples = [
        pointing_at(sentence, relation, (head - 1, head), (at, at + 1))
        for sentence in sentences
        for at, (head, relation) in enumerate(
            zip(sentence.heads or (), base_relations(sentence), strict=False)
        )
        if head and relation
    ]
    if not examples:
        raise Unsupported("the corpus has no dependency trees")
    return Task("arc_label", examples)
