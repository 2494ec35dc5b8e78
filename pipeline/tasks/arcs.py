"""The task of naming the relation between a head and its dependent (Tenney et al. 2019)."""

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.dependencies import base_relations
from pipeline.tasks.task import Task, pointing_at


def arc_label(sentences: list[Sentence]) -> Task:
    """Make an example of each arc, which points at the head and then at the dependent."""
    examples = []
    for sentence in sentences:
        arcs = zip(sentence.heads or (), base_relations(sentence), strict=False)
        for dependent, (head, relation) in enumerate(arcs):
            if head and relation:
                # Heads count from 1, and ranges from 0.
                head_range = (head - 1, head)
                dependent_range = (dependent, dependent + 1)
                examples.append(pointing_at(sentence, relation, head_range, dependent_range))
    if not examples:
        raise Unsupported("the corpus has no dependency trees")
    return Task("arc_label", examples)
